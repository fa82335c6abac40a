"""Reads a bounded sample of plain text or of shards to train on, less a part that is held out."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tokstage.corpus.reader import Dropped, Reader
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.counts.sample import PASSAGE_SIZE, Passage, Sample
from tokstage.engine.codec import codec_for
from tokstage.errors import CorpusError
from tokstage.learn.pruning import Array
from tokstage.models.examples import Example
from tokstage.models.held_out import MEASURED_PASSAGE, SHARE, held_out_documents, measured
from tokstage.models.rows import Additions
from tokstage.shards.reading import Shards, is_only_shards, shard_folders
from tokstage.text.chunks import SPECIAL_MARK, with_marks
from tokstage.tokenizer import Tokenizer
from tokstage.vocabulary import Vocabulary

_LEAST_SAMPLE, _LARGEST_SAMPLE = 8 << 20, 1 << 30
_BYTES_FOR_EACH_ID = 8


class Passages(NamedTuple):
    ids: Array
    """End to end, with the end of a text after those that end their document."""
    held_out: list[Example]
    dropped: Dropped


def read_passages(
    corpus: Corpus, additions: Additions, first: int, context: int, wanted: int
) -> Passages:
    """Enough for so many IDs, if the corpus has them. `first` is the row that opens a passage."""
    vocabulary, reader = additions.vocabulary, Reader(corpus)
    documents: Iterable[Iterable[bytes]] = reader.documents()
    specials = corpus.marked_specials
    if is_only_shards(corpus):
        documents, specials = _in_shards(corpus, vocabulary), list(vocabulary.spellable_specials)
    sample = Sample(min(max(_LEAST_SAMPLE, _BYTES_FOR_EACH_ID * wanted), _LARGEST_SAMPLE))
    for document in documents:
        number = None
        for block in filter(None, document):
            number = number or zlib.crc32(block[:PASSAGE_SIZE])
            sample.offer(block, number)
    if not sample.offered:
        raise empty_corpus(corpus, reader.dropped.reasons)
    kept, held_out = _split(sample.passages())

    def encoded(texts: Iterable[bytes]) -> Iterator[Array]:
        whole, some = ([_whole_characters(data, specials)] for data in texts), []
        for ids, size in codec_for(vocabulary).encode(whole, marked=specials):
            some.append(np.asarray(ids, np.int64))
            if size is not None:
                yield np.concatenate(some)
                some = []

    end = vocabulary.role("eos")
    pairs = zip(encoded(data for data, _ in kept), kept, strict=True)
    ids = np.concatenate([np.append(ids, end) if is_last else ids for ids, (_, is_last) in pairs])
    # No byte takes more than one ID, and there may be a space before the first.
    pieces = measured(_pieces_of(held_out, min(MEASURED_PASSAGE, context - 2)), len)
    rows = (np.r_[first, additions.rows[each]] for each in encoded(pieces) if len(each))
    examples = [Example(each, np.arange(len(each)) > 0) for each in rows]
    if not (examples and len(ids)):
        raise CorpusError("The corpus is too short to hold a part of it out. Give more text.")
    return Passages(ids, examples, reader.dropped)


def _split(passages: Sequence[Passage]) -> tuple[list[tuple[bytes, bool]], list[bytes]]:
    """Those to train on, each with whether it ends its document, and those held out."""
    held = held_out_documents((each.document, len(each.data)) for each in passages)
    if held:
        held_out = [data for _, data, document in passages if document in held]
        others = {data for _, data, _ in passages}.difference(held_out)
        kept = [data for _, data, _ in passages if data in others]
        if kept:
            return [(data, len(data) < PASSAGE_SIZE) for data in kept], held_out
    cuts = [(data, len(data) - len(data) // SHARE) for _, data, _ in passages]
    return [(d[:cut], len(d) < PASSAGE_SIZE) for d, cut in cuts], [d[cut:] for d, cut in cuts]


def _pieces_of(texts: Sequence[bytes], size: int) -> list[bytes]:
    return [text[at : at + size] for text in texts for at in range(0, len(text), size)]


def _whole_characters(data: bytes, specials: Sequence[str]) -> bytes:
    """A passage may begin or end within a character, or within a marked special."""
    names = {special.encode() for special in specials}
    parts = data.split(SPECIAL_MARK)
    return b"".join(
        SPECIAL_MARK + part + SPECIAL_MARK
        if 0 < at < len(parts) - 1 and part in names
        else part.decode(errors="ignore").encode()
        for at, part in enumerate(parts)
    )


def _in_shards(corpus: Corpus, vocabulary: Vocabulary) -> Iterator[list[bytes]]:
    """The text of each document of their `train` splits, with marks around its specials."""
    tokenizer, names = (
        Tokenizer(vocabulary),
        {v: k for k, v in vocabulary.spellable_specials.items()},
    )
    for folder in shard_folders(corpus):
        shards = Shards.open(folder, tokenizer)
        if shards.has_masks:
            raise CorpusError(
                f"{folder} holds shards with a loss mask, which would be ignored. Give their chats "
                "and --chat-template."
            )
        for ids in shards.documents():
            stretches = groupby(ids.tolist(), names.__contains__)
            yield [
                b"".join(
                    b"".join(with_marks(names[id]) for id in each)
                    if is_special
                    else tokenizer.decode_bytes(list(each))
                    for is_special, each in stretches
                )
            ]
