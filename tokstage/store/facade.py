"""`Store`: every `tokstage db` command as a method."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Paths, find_corpus
from tokstage.files import StrPath
from tokstage.options import EXTENSION_ONLY, Growth, Reading, Resources, reject_rest, take
from tokstage.store import queries
from tokstage.store.connection import snapshot
from tokstage.store.request import Request
from tokstage.store.results import Change, Info
from tokstage.store.transactions import opened
from tokstage.text import profile_named
from tokstage.vocabulary import VersionRef


class Store:
    """A vocabulary in a SQLite file. It holds no connection, so there is nothing to close."""

    def __init__(self, path: StrPath) -> None:
        """Use `open` or `build`."""
        self.path = Path(path)
        self.last_change: Change | None = None
        """What the last build, import, rebase or extension through this object did."""

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @classmethod
    def open(cls, path: StrPath) -> Self:
        with snapshot(Path(path)):
            return cls(path)

    @classmethod
    def build(
        cls,
        path: StrPath,
        corpus: Paths = None,
        *,
        texts: Iterable[str] | None = None,
        profile: str = "exact",
        name: str | None = None,
        note: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Self:
        """Builds a store from files and folders (`corpus`), strings (`texts`), or both.

        `options` are the flags of `tokstage db build`, such as `vocab_size=32_000`. A store that
        this corpus and these options built before is opened; any other file is an error.
        """
        from tokstage.store.building import build

        growth = take(Growth, options, without=EXTENSION_ONLY)
        reading, resources = take(Reading, options), take(Resources, options)
        reject_rest(options)
        rules = profile_named(profile)
        request = Request(
            find_corpus(corpus, reading, texts), growth, resources, name, note, progress
        )
        store = cls(path)
        store.last_change = build(store.path, rules, request)
        return store

    def info(self, *, at: VersionRef = None) -> Info:
        with opened(self.path) as connection:
            return queries.info(connection, queries.version_at(connection, self.path, at))
