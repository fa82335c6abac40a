"""`Store`: every `tokstage db` command as a method.

Each method imports what it needs, so that no command waits for another's libraries.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Paths
from tokstage.errors import OptionError, StoreError
from tokstage.files import StrPath
from tokstage.formats.export import OWN_FORMAT
from tokstage.operations.results import Change, Diff, Exported
from tokstage.option_keywords import (
    BuildKeywords,
    ExportKeywords,
    ExtendKeywords,
    RetireKeywords,
    Texts,
)
from tokstage.option_parsing import GivenOptions
from tokstage.options import EXTENSION_ONLY, GROWING, Exporting, FrequenciesOf, Reading, Retiring
from tokstage.profiles.registry import DEFAULT_PROFILE, profile_named
from tokstage.store.connection import is_database, require_file, snapshot
from tokstage.store.lineage import Lineage
from tokstage.store.loading import load_vocabulary
from tokstage.store.user_sql import Rows
from tokstage.vocabulary import VersionRef

if TYPE_CHECKING:
    from tokstage.store.queries import Frequency, Info, LogEntry


class Store:
    """A vocabulary in a SQLite file. It holds no connection, so there is nothing to close.

    Wherever `at` appears, it is a version's number, its name or the start of its fingerprint.
    """

    def __init__(self, path: StrPath) -> None:
        """Use `open`, `build`, `adopt` or `import_file`."""
        self.path = Path(path)
        self.last_change: Change | None = None
        """What the last build, extension, import or rebase through this object did."""

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def open(cls, path: StrPath) -> Self:
        """Opens a store, or a vocabulary file for reading, as that file is now."""
        store = cls(path)
        with snapshot(store._database):
            return store

    @classmethod
    def build(
        cls,
        path: StrPath,
        corpus: Paths = None,
        *,
        texts: Texts | None = None,
        profile: str = DEFAULT_PROFILE,
        name: str | None = None,
        note: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[BuildKeywords],
    ) -> Self:
        """Builds a store from files and folders (`corpus`), strings (`texts`), or both.

        `options` are the flags of `tokstage db build`, such as `vocab_size=32_000`. A store that
        this corpus and these options built before is opened; any other file is an error.
        """
        from tokstage.operations.build import build
        from tokstage.operations.request import make_request

        chosen = profile_named(profile)
        given = GivenOptions(options, *GROWING, without=EXTENSION_ONLY)
        request = make_request(corpus, texts, given, name, note, progress)
        return cls._after(path, build(Path(path), chosen, request))

    @classmethod
    def adopt(
        cls, path: StrPath, source: StrPath, *, name: str | None = None, note: str | None = None
    ) -> Self:
        """Makes a store whose version 1 is a pretrained model's BPE tokenizer, ID for ID.

        `source` is a model's name on Hugging Face, its folder, or a tokenizer.json.
        """
        from tokstage.operations.build import adopt_into

        return cls._after(path, adopt_into(Path(path), os.fspath(source), name, note))

    def extend(
        self,
        corpus: Paths = None,
        *,
        texts: Texts | None = None,
        name: str | None = None,
        note: str | None = None,
        keep: Paths = None,
        frequencies: FrequenciesOf | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        **options: Unpack[ExtendKeywords],
    ) -> Change:
        """Appends tokens, learned from a new corpus or from the stored frequencies alone.

        `options` are the flags of `tokstage db extend`, such as `add=2_000`. No token is
        added that would change the IDs of the corpus `keep`. With `models.Frequencies(MODEL)` as
        `frequencies`, phrases are also chosen by what they cost that model.
        """
        from tokstage.operations.extend import extend
        from tokstage.operations.request import make_request

        self._require_store("extend")
        request = make_request(corpus, texts, GivenOptions(options, *GROWING), name, note, progress)
        self.last_change = extend(
            self.path, replace(request, frequencies=frequencies), keep, dry_run
        )
        return self.last_change

    def retire(
        self,
        *,
        match: str | Iterable[str] = (),
        ids: Iterable[int] = (),
        unused_in: Paths = None,
        name: str | None = None,
        note: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        **options: Unpack[RetireKeywords],
    ) -> Change:
        """Appends a version in which some tokens, and those made of them, are no longer produced.

        They are those whose text matches a regular expression, those with these IDs, and those
        that the corpus `unused_in` does not use. They still decode.
        """
        from tokstage.operations.retire import Choice, retire

        self._require_store("retire tokens in")
        given = GivenOptions(options, Retiring, Reading)
        choice = Choice(_as_tuple(match), tuple(ids), unused_in, given, progress)
        self.last_change = retire(self.path, choice, name, note, dry_run)
        return self.last_change

    def redact(self, *, out: StrPath, match: str | Iterable[str] = ()) -> Self:
        """Writes a new store at `out`, without the text of the retired tokens.

        What the regular expressions `match` find goes too, from tokens, counts, notes, names and
        paths. The tokens that held it become blanks.
        """
        from tokstage.operations.redact import redact

        return self._after(out, redact(self._database, Path(out), _as_tuple(match)))

    @classmethod
    def import_file(cls, path: StrPath, file: StrPath, *, at: VersionRef = None) -> Self:
        """Creates the store at `path` from `file`, or fast-forwards it."""
        from tokstage.operations.export_import_rebase import import_file

        return cls._after(path, import_file(Path(path), Path(file), at))

    def export(
        self,
        file: StrPath,
        *,
        format: str = OWN_FORMAT,
        at: VersionRef = None,
        **options: Unpack[ExportKeywords],
    ) -> Exported:
        """Writes the vocabulary to `file`, unless that would lose what `file` holds.

        For the format `transformers`, `file` is a folder.
        """
        from tokstage.operations.export_import_rebase import export

        return export(self._database, Path(file), format, at, Exporting.from_keywords(options))

    def rebase(self, file: StrPath, *, out: StrPath, remap: StrPath) -> Self:
        """Writes a new store at `out`: the IDs of `file`, then the tokens that only this one has.

        `remap` receives a NumPy array from each of this store's IDs to its new ID.
        """
        from tokstage.operations.export_import_rebase import rebase

        return self._after(out, rebase(self._database, Path(file), Path(out), Path(remap)))

    @staticmethod
    def upgrade(path: StrPath) -> tuple[str, str]:
        """Brings a store from an older release to this one's format; gives both formats."""
        from tokstage.store.transactions import upgrade

        return upgrade(Path(path))

    def verify(self, *, at: VersionRef = None) -> list[str]:
        """Everything that is wrong with the store, in sentences; empty if it is sound."""
        from tokstage.store.verifying import verify

        return verify(self._database, at)

    def unchecked(self) -> list[str]:
        """What `verify` cannot check in this store, in sentences."""
        from tokstage.store.verifying import unchecked

        return unchecked(self._database)

    def info(self, *, at: VersionRef = None) -> "Info":
        from tokstage.store import queries

        with queries.opened_at(self._database, at) as (connection, version):
            return queries.info(connection, version)

    def log(self, *, at: VersionRef = None) -> "list[LogEntry]":
        """The versions, oldest first."""
        from tokstage.store import queries

        with queries.opened_at(self._database, at) as (connection, version):
            entries = queries.log(connection, version)
        is_file = self._database != self.path  # which holds no times
        return [e._replace(created_at=None) for e in entries] if is_file else entries

    def top(
        self, limit: int = 20, *, content_words: bool = False, at: VersionRef = None
    ) -> "list[Frequency]":
        """The most frequent units, whether or not they have a token.

        `content_words` leaves out what `tokstage freq` would: stopwords, numbers and punctuation.
        """
        from tokstage.freq.counting import is_content_word
        from tokstage.store import queries

        if not 0 <= limit < 2**63:
            raise OptionError(f"--top must be a whole number from 0, not {limit}.")
        keep = is_content_word if content_words else None
        with queries.opened_at(self._database, at) as (connection, version):
            return queries.top(connection, version, limit, keep)

    def diff(self, old: VersionRef, new: VersionRef = None) -> Diff:
        """The tokens that `new` has and `old` lacks, each with its IDs under `old`."""
        from tokstage.operations.diff import diff

        vocabulary = load_vocabulary(self._database)
        return diff(vocabulary.at(old), vocabulary.at(new))

    def lineage(
        self, text: str | None = None, *, id: int | None = None, at: VersionRef = None
    ) -> list[Lineage]:
        """A tree for each token with this text (a word and a piece can share one), or this ID."""
        from tokstage.store.lineage import trace

        return trace(self._database, text, id, at)

    def sql(
        self,
        query: str,
        parameters: Sequence[Any] | Mapping[str, Any] = (),
        *,
        at: VersionRef = None,
    ) -> Rows:
        """Runs one read-only statement. With `at`, later versions' tokens are out of sight."""
        from tokstage.store.user_sql import running_query

        with running_query(self._database, query, parameters, at) as (columns, rows):
            return Rows(columns, list(rows))

    def _require_store(self, verb: str) -> None:
        if self._database != self.path:
            raise StoreError(
                f"{self.path} is a vocabulary file, not a tokstage store. "
                f"Make a store of it with `tokstage db import`, and {verb} that."
            )

    @classmethod
    def _after(cls, path: StrPath, change: Change) -> Self:
        store = cls(path)
        store.last_change = change
        return store

    @cached_property
    def _database(self) -> Path:
        """The store itself, or a temporary one that holds a vocabulary file's tokens."""
        require_file(self.path)
        if is_database(self.path):
            return self.path
        from tokstage.operations.export_import_rebase import import_file

        folder = tempfile.mkdtemp(prefix="tokstage-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        import_file(Path(folder, "store.db"), self.path)
        return Path(folder, "store.db")


def _as_tuple(patterns: str | Iterable[str]) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)


def database_of(store: Store) -> Path:
    """For the rest of this package: where the store's queries run, for as long as `store` lives."""
    return store._database
