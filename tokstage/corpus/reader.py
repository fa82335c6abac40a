"""Reads sources as documents, and keeps a receipt for each."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Unpack

from tokstage.corpus.documents import Batch, Document, DocumentFinder
from tokstage.corpus.records.texts import ChatWriter, OnDrop
from tokstage.corpus.sources import Corpus, Source, absolute, blocks_of, find_corpus, name_of
from tokstage.corpus.strings import encoded_texts
from tokstage.declaring import take
from tokstage.errors import CorpusError, OptionError
from tokstage.keywords import ReadingKeywords
from tokstage.options import Reading
from tokstage.threads import alongside
from tokstage.vocabulary import Vocabulary

Progress = Callable[[int, int | None], None]
"""Is told the bytes read so far, and the total if that is known."""

Hasher = Callable[[bytes], None]

_REASONS_KEPT = 5
_WORTH_A_THREAD = 8 << 20


class Receipt(NamedTuple):
    """What was read from one source. Its size and hash are those of the file as it lies."""

    path: str
    size: int
    sha256: str
    documents: int


@dataclass(frozen=True)
class Dropped:
    """The documents that `errors="skip"` left out: how many, and where and why for the first."""

    count: int = 0
    reasons: tuple[str, ...] = ()

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(self.count + other.count, (*self.reasons, *other.reasons)[:_REASONS_KEPT])


class Reader:
    def __init__(
        self,
        reading: Reading,
        progress: Progress | None = None,
        total: int | None = None,
        chat: ChatWriter | None = None,
    ) -> None:
        self._reading, self._finder = reading, DocumentFinder(reading, chat, self._drop)
        self._progress, self._total, self._done = progress, total, 0
        self.receipts: list[Receipt] = []
        self.dropped = Dropped()

    def documents(self, sources: Iterable[Source]) -> Iterator[Document]:
        for found in self.batches(sources):
            if isinstance(found, Batch):
                yield from ([text] for text in found)
            else:
                yield found

    def batches(self, sources: Iterable[Source]) -> Iterator[Document | Batch]:
        """The documents, with small records many at a time."""
        for source in sources:
            digest, start, count = hashlib.sha256(), self._done, 0
            for found in self._found_in(source, digest.update):
                count += len(found) if isinstance(found, Batch) else 1
                if not self._reading.strip_markdown:
                    yield found
                elif isinstance(found, Batch):
                    yield from (_prose(source, [text]) for text in found)
                else:
                    yield _prose(source, found)
            receipt = Receipt(path_of(source), self._done - start, digest.hexdigest(), count)
            self.receipts.append(receipt_of_span(source, count) if source.span else receipt)

    def content_hash(self, source: Source) -> str:
        """The hash that a receipt would hold. This uses up a source that can be read only once."""
        digest = hashlib.sha256()
        for _ in self._tallied(source, digest.update):
            pass
        return digest.hexdigest()

    def _found_in(self, source: Source, add_to_hash: Hasher) -> Iterator[Document | Batch]:
        if source.span:
            return self._finder.in_span(source, source.span)
        raw = self._tallied(source, add_to_hash)
        if source.texts is None:
            return self._finder.in_file(source, raw)
        return chain.from_iterable(self._finder.in_text(source.name, [text]) for text in raw)

    def _tallied(self, source: Source, add_to_hash: Hasher) -> Iterator[bytes]:
        on_drop = self._drop if self._reading.errors == "skip" else None
        for data in hashed(source, add_to_hash, on_drop):
            self._done += len(data)
            if self._progress:
                self._progress(self._done, self._total)
            yield data

    def _drop(self, reason: str) -> None:
        self.dropped += Dropped(1, (reason,))


def with_chat(
    corpus: Corpus, template: str | None, vocabulary: Vocabulary, is_masked: bool = False
) -> Corpus:
    """The corpus with its chats as `template` writes them, if there is one."""
    if template is None:
        return corpus
    from tokstage.corpus.chat import ChatFormat

    if corpus.reading.strip_markdown:
        raise OptionError("--strip-markdown would strip what --chat-template writes. Choose one.")
    chat = ChatFormat(template, vocabulary, is_masked)
    if not _may_hold_a_chat(corpus):
        raise CorpusError(
            "The corpus is all plain text, and --chat-template needs messages. "
            "Leave it out, or pass --field or --input-format."
        )
    return replace(corpus, chat=chat)


def _may_hold_a_chat(corpus: Corpus) -> bool:
    """Looks at the start of each file of records, and only then further. A stream may."""
    chats: list[object] = []

    def note(chat: object) -> tuple[()]:
        chats.append(chat)
        return ()

    sources = [
        each for each in corpus.sources if (each.format or corpus.reading.field or "text") != "text"
    ]
    if any(source.size is None for source in sources):
        return True
    with warnings.catch_warnings(action="ignore"):  # they come again as it is read
        for batches in (1, None):
            for source in sources:
                for found in islice(Reader(corpus.reading, chat=note).batches([source]), batches):
                    if chats or not isinstance(found, list):
                        break
                if chats:
                    return True
    return False


def progress_after(progress: Progress | None, before: int, total: int | None) -> Progress | None:
    """For a part of a corpus that follows so many bytes."""
    return progress and (lambda done, _: progress(before + done, total))


def listed_texts(name: str, corpus: Reading, **options: Unpack[ReadingKeywords]) -> list[str]:
    """The documents of a small file beside a corpus, whose encoding and normal form it shares."""
    shared = {"encoding": corpus.encoding, "normalize": corpus.normalize, "newlines": "lf"}
    reading = take(Reading, {**shared, **options})
    if Path(name).is_dir():
        raise CorpusError(f"{name} is a folder. Name a file.")
    documents = Reader(reading).documents(find_corpus(name, reading).sources)
    return [b"".join(blocks).decode() for blocks in documents]


def content_hash(source: Source) -> str:
    return Reader(Reading()).content_hash(source)


def receipt_of_span(source: Source, documents: int) -> Receipt:
    """Only a file's first span has a hash. `whole_receipts` adds the others to it."""
    size, sha256 = (source.span and source.span.whole) or (0, "")
    return Receipt(path_of(source), size, sha256, documents)


def whole_receipts(receipts: Iterable[Receipt]) -> tuple[Receipt, ...]:
    whole: list[Receipt] = []
    for receipt in receipts:
        if receipt.sha256:
            whole.append(receipt)
        else:
            whole[-1] = whole[-1]._replace(documents=whole[-1].documents + receipt.documents)
    return tuple(whole)


def path_of(source: Source) -> str:
    """The absolute path of a file, as text that a store can hold."""
    return os.fsencode(absolute(source).name).decode("utf-8", "backslashreplace")


def hashed(source: Source, add_to_hash: Hasher, on_drop: OnDrop | None = None) -> Iterator[bytes]:
    """A source's bytes. Hashing a large file would take half of the reading thread's time."""
    if (source.size or 0) >= _WORTH_A_THREAD:
        yield from alongside(add_to_hash, blocks_of(source))
        return
    for data in blocks_of(source) if source.texts is None else encoded_texts(source.texts, on_drop):
        add_to_hash(data)
        if source.texts is not None:
            add_to_hash(b"\xff")  # no text holds this byte
        yield data


def _prose(source: Source, document: Document) -> Document:
    from tokstage.corpus.markdown import prose_of, read_markdown

    return [prose_of(read_markdown(name_of(source), document), name_of(source)).encode()]
