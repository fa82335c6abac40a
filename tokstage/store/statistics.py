"""The stored counts, summed up for the report."""

from tokstage.store.facade import Store


def frequency_histogram(store: Store) -> list[tuple[int, int]]:
    """Each frequency, falling, and how many units of two or more characters have it."""
    query = "SELECT count, count(*) FROM word_frequencies WHERE length(text) > 1 GROUP BY count"
    return sorted(store.sql(query).rows, reverse=True)


def token_frequencies(store: Store, size: int) -> list[int | None]:
    query = "SELECT frequency FROM vocabulary WHERE id < ? ORDER BY id"
    return [frequency for (frequency,) in store.sql(query, [size]).rows]
