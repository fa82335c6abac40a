"""The stored counts, summed up for the report."""

from pathlib import Path

from tokstage.store.connection import snapshot


def frequency_histogram(path: Path) -> list[tuple[int, int]]:
    """Each frequency, falling, and how many units of two or more characters have it."""
    query = "SELECT count, count(*) FROM word_frequencies WHERE length(text) > 1 GROUP BY count"
    with snapshot(path) as connection:
        return sorted(connection.execute(query), reverse=True)


def counts_version(path: Path) -> int | None:
    """The version at which text was last counted. Counts are one running total, with no history."""
    query = "SELECT max(version) FROM runs WHERE id IN (SELECT run_id FROM sources)"
    with snapshot(path) as connection:
        version: int | None = connection.execute(query).fetchone()[0]
    return version


def token_frequencies(path: Path, size: int) -> list[int | None]:
    query = "SELECT frequency FROM vocabulary WHERE id < ? ORDER BY id"
    with snapshot(path) as connection:
        return [frequency for (frequency,) in connection.execute(query, [size])]
