"""The stored counts, summed up for the report and the audit."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from tokstage.store.connection import damaged, snapshot


class CountedFile(NamedTuple):
    version: int
    size: int
    sha256: str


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


def counted_files(path: Path) -> list[CountedFile]:
    query = "SELECT version, size, sha256 FROM sources JOIN runs ON runs.id = run_id"
    with snapshot(path) as connection:
        return list(map(CountedFile._make, connection.execute(query)))


def counted_text_size(path: Path) -> int:
    """In bytes of UTF-8."""
    query = (
        "SELECT total(count * length(CAST(char(code_point) AS BLOB))) FROM character_frequencies"
    )
    with snapshot(path) as connection:
        return int(connection.execute(query).fetchone()[0])


def settings_by_version(path: Path) -> dict[int, dict[str, Any]]:
    """Those of the build or extension that made each version."""
    query = "SELECT version, settings FROM runs WHERE action IN ('build', 'extend') ORDER BY -id"
    with snapshot(path) as connection:
        try:
            return {version: dict(json.loads(text)) for version, text in connection.execute(query)}
        except (TypeError, ValueError) as error:
            raise damaged(path, "its settings cannot be read") from error
