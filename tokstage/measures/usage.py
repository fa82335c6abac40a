"""How each ID is used, in a corpus or in shards, and what the vocabulary was learned from."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstage.chat.messages import with_chat
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Dropped, Progress, Receipt
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.errors import OptionError, ShardError
from tokstage.files import StrPath
from tokstage.option_parsing import flag_of
from tokstage.options import Reading
from tokstage.shards.reading import Shards, is_only_shards, shard_folders
from tokstage.store.connection import is_database, require_file
from tokstage.store.queries import counted_files, counted_text_size, settings_by_version
from tokstage.text.chunks import with_marks
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.corpus import CorpusEncoder
from tokstage.vocabulary import Version, Vocabulary

_OPENING_IDS = 300
_TALLIED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Usage:
    uses: NDArray[np.int64]
    in_documents: NDArray[np.int64]
    """For each ID, how many documents use it."""
    documents: int
    bytes: int
    unknown: Counter[str] = field(default_factory=Counter)
    dropped: Dropped = field(default_factory=Dropped)
    opening: Sequence[int] = ()
    """The first IDs of the first document that has any."""
    receipts: Sequence[Receipt] = ()


class _Tally:
    def __init__(self, size: int) -> None:
        self.uses, self.in_documents, self._last_document = np.zeros((3, size), np.int64)
        self.documents = 0

    def add(self, ids: NDArray[Any]) -> None:
        """More of the current document."""
        np.add.at(self.uses, ids, 1)
        new = ids[self._last_document[ids] <= self.documents]
        self.in_documents[new] += 1  # once, however often an ID is there
        self._last_document[new] = self.documents + 1


@dataclass(frozen=True)
class MeasuredText:
    """A corpus, or the training splits of folders of shards. `corpus` then decodes those."""

    corpus: Corpus
    specials: tuple[bytes, ...] = ()
    """How the corpus spells them."""
    shards: Sequence[Shards] = ()

    def usage(
        self, vocabulary: Vocabulary, threads: int | None, progress: Progress | None
    ) -> Usage:
        """Of the text as this version encodes it."""
        usage = _usage_in_corpus(vocabulary, self.corpus, bool(self.shards), threads, progress)
        documents = sum(each.manifest["splits"]["train"]["documents"] for each in self.shards)
        return replace(usage, documents=documents or usage.documents)

    def usage_in_training(
        self, vocabulary: Vocabulary, threads: int | None, progress: Progress | None
    ) -> Usage:
        """A model meets shards as they were written, by whichever version."""
        if self.shards:
            return _usage_in_shards(vocabulary, self.shards)
        return self.usage(vocabulary, threads, progress)


def measured_texts(
    tokenizer: Tokenizer, corpora: Sequence[Corpus], chat_template: StrPath | None
) -> list[MeasuredText]:
    """How to read is said once for all, so it is refused only if all are shards."""
    given = [*corpora[0].reading.changed(), *(["chat_template"] if chat_template else [])]
    if given and all(map(is_only_shards, corpora)):
        raise OptionError(
            f"{shard_folders(corpora[0])[0]} holds shards, whose IDs are measured as they are. "
            f"Leave {flag_of(given[0])} out."
        )
    vocabulary, texts = vocabulary_of(tokenizer), []
    for corpus in corpora:
        if is_only_shards(corpus):
            shards = [Shards.open(name, tokenizer) for name in shard_folders(corpus)]
            decoded = find_corpus(None, Reading(), _Decoded(tokenizer, shards))
            specials = tuple(map(str.encode, vocabulary.spellable_specials))
            texts.append(MeasuredText(decoded, specials, shards))
        else:
            chats = with_chat(
                corpus, os.fspath(chat_template) if chat_template else None, vocabulary
            )
            texts.append(MeasuredText(chats, tuple(map(with_marks, chats.marked_specials))))
    return texts


@dataclass(frozen=True)
class _Decoded:
    tokenizer: Tokenizer
    folders: Sequence[Shards]

    def __iter__(self) -> Iterator[str]:
        for shards in self.folders:
            ends = -shards.manifest["splits"]["train"]["documents"]
            for ids in shards.documents():
                yield self.tokenizer.decode(ids, show_special=True)
                ends += 1
            if ends > 0:  # those that ended a chat's turns, and no document
                yield self.tokenizer.token(vocabulary_of(self.tokenizer).role("eos")).text * ends


def _usage_in_corpus(
    vocabulary: Vocabulary,
    corpus: Corpus,
    spells_specials: bool,
    threads: int | None,
    progress: Progress | None,
) -> Usage:
    encoder = CorpusEncoder(vocabulary, corpus, progress)
    tally, size, is_opening = _Tally(len(vocabulary)), 0, True
    opening: list[int] = []
    for block, document_size in encoder.encode(threads, allowed="all" if spells_specials else ()):
        tally.add(np.frombuffer(block, np.uint32))
        if is_opening:
            opening += block[: _OPENING_IDS - len(opening)]
        if document_size is not None:
            tally.documents += 1
            size, is_opening = size + document_size, not opening
    unknown, reader = encoder.losses.characters, encoder.reader
    if not tally.uses.any():
        raise empty_corpus(corpus, reader.dropped.reasons)
    counts = tally.uses, tally.in_documents, tally.documents, size
    return Usage(*counts, unknown, reader.dropped, opening, reader.receipts)


def _usage_in_shards(vocabulary: Vocabulary, folders: Sequence[Shards]) -> Usage:
    """Of their training splits, as they were written."""
    tally = _Tally(len(vocabulary))
    for shards in folders:
        for ids in shards.documents():
            try:
                for at in range(0, len(ids), _TALLIED_AT_ONCE):
                    tally.add(ids[at : at + _TALLIED_AT_ONCE])
            except IndexError:
                raise ShardError(f"{shards.folder} holds an unknown ID. Copy it again.") from None
            tally.documents += 1
    splits = [shards.manifest["splits"]["train"] for shards in folders]
    documents, size = (sum(each.get(key, 0) for each in splits) for key in ("documents", "bytes"))
    return Usage(tally.uses, tally.in_documents, documents, size)


@dataclass(frozen=True)
class Provenance:
    """What a vocabulary was learned from, and under which rules. Only a store knows these."""

    bytes: int = 0
    hashes: frozenset[str] = frozenset()
    settings: Mapping[int, dict[str, Any]] = field(default_factory=dict)

    def rules_of(self, version: Version) -> dict[str, Any]:
        return {**json.loads(version.rules), **self.settings.get(version.number, {})}

    def shortfall(self, size: int, plenty: int) -> str | None:
        """A sentence, if `size` bytes cannot stand for this text. `plenty` stands for any."""
        if 2 * size >= min(self.bytes, plenty):
            return None
        return f"The text is {size:,} bytes, and the store learned from about {self.bytes:,}."


def provenance_of(path: Path | None, vocabulary: Vocabulary) -> Provenance:
    if path:
        require_file(path)
    if not path or not is_database(path):
        return Provenance()
    files, settings = counted_files(path), settings_by_version(path)
    own = [file for file in files if file.version <= vocabulary.version.number]
    size = sum(file.size for file in own)
    # A file's size also has its format and compression in it, and the counts have the weights.
    text = counted_text_size(path) * size // max(sum(file.size for file in files), 1)
    if any(each.get("weights") or each.get("counts") for each in settings.values()):
        text = min(text, size)
    return Provenance(text, frozenset(file.sha256 for file in own), settings)
