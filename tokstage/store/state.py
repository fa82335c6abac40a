"""All that an extension needs to know of a store, but for its counts."""

from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tokstage.corpus.reader import Receipt
from tokstage.store.counted import stored_runs
from tokstage.store.loading import read_vocabulary
from tokstage.store.queries import has_partial_counts, stored_rules
from tokstage.store.transactions import driver_of
from tokstage.store.writing import Run
from tokstage.vocabulary import Vocabulary


class State(NamedTuple):
    vocabulary: Vocabulary
    runs: list[tuple[Run, list[Receipt]]]
    rules: dict[str, Any]
    has_partial_counts: bool


def read_state(connection: Connection, path: Path) -> State:
    return State(
        read_vocabulary(driver_of(connection), path),
        stored_runs(connection, path),
        stored_rules(connection),
        has_partial_counts(connection),
    )
