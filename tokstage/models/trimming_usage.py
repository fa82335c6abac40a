"""Counts how often a corpus uses each token of a pretrained tokenizer, and in what documents."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tokstage.corpus.reader import Document
from tokstage.formats.tokenizer_json import steps_of
from tokstage.threads import batched

Encode = Callable[[list[str]], list["array[int]"]]

_PIECE, _OVERLAP, _BATCH = 16 << 10, 256, 256 << 10  # bytes
_MOST_WORDS = 200_000
_AT_SPACES = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
_NO_DOCUMENT, _SEVERAL = -1, -2


class Usage(NamedTuple):
    uses: dict[int, int]
    shared: dict[int, int]
    """Of those, the tokens that two documents or more use."""
    documents: int
    """That hold more than white space."""


def count_usage(documents: Iterable[Document], encoders: Sequence[Encode], size: int) -> Usage:
    counts, homes = np.zeros(size, np.int64), np.full(size, _NO_DOCUMENT)
    pieces = ((number, text) for number, each in enumerate(documents) for text in _pieces(each))
    total, last = 0, _NO_DOCUMENT
    for batch in batched(pieces, lambda piece: len(piece[1]), _BATCH):
        numbers, texts = map(list, zip(*batch, strict=True))
        for encode in encoders:
            rows = encode(texts)
            ids = np.concatenate(rows)
            places = np.repeat(numbers, list(map(len, rows)))
            counts += np.bincount(ids, minlength=size)
            is_new = homes[ids] == _NO_DOCUMENT
            homes[ids[is_new]] = places[is_new]
            homes[ids[homes[ids] != places]] = _SEVERAL
        with_text = {number for number, text in batch if text.strip() and number > last}
        total, last = total + len(with_text), max(with_text, default=last)
    uses = {id: int(counts[id]) for id in np.flatnonzero(counts).tolist()}
    return Usage(uses, {id: n for id, n in uses.items() if homes[id] == _SEVERAL}, total)


def _pieces(document: Document) -> Iterator[str]:
    """`tokenizers` takes a hundred times a text's size in memory. The pieces overlap, so each
    token is seen among its neighbours. A chat loses the marks around its specials."""
    held = b""
    for block in document:
        held, start = held + block, 0
        while len(held) - start > _PIECE:
            end = _word_end(held, start + _PIECE)
            yield held[start:end].decode(errors="ignore")
            start = _word_end(held, end - _OVERLAP)
        held = held[start:]
    if held:
        yield held.decode(errors="ignore")


def _word_end(data: bytes, at: int) -> int:
    """At or a little before `at`, if there is one."""
    space = data.rfind(b" ", at - _OVERLAP, at + 1)
    return at if space < 0 else space


def encoder_of(tokenizer: Any) -> Encode:
    """Of a tokenizer of transformers. It adds no specials, and neither cuts nor pads."""
    backend = tokenizer.backend_tokenizer

    def encode(texts: list[str]) -> list["array[int]"]:
        backend.no_truncation()  # transformers sets both anew in each call of its own
        backend.no_padding()
        found = backend.encode_batch_fast(texts, add_special_tokens=False)
        return [array("i", each.ids) for each in found]

    return _by_words(encode) if _reads_words_alone(tokenizer) else encode


def after_prompt(prompt: str, encode: Encode) -> Encode:
    """Only a text's first words can be spelled otherwise there."""
    return lambda texts: encode([prompt + " ".join(text.split(" ", 2)[:2]) for text in texts])


def _reads_words_alone(tokenizer: Any) -> bool:
    """Whether a word has the same IDs wherever it stands."""
    backend = tokenizer.backend_tokenizer
    normalizers, splitters = (
        steps_of(step and json.loads(step.__getstate__()))
        for step in (backend.normalizer, backend.pre_tokenizer)
    )
    return (
        bool(splitters and splitters[0]["type"] in _AT_SPACES)
        and not any(step.get("prepend_scheme") == "first" for step in splitters)
        and not any(step["type"] in ("ByteLevel", "Prepend", "Replace") for step in normalizers)
        and not any(map(str.isspace, "".join(tokenizer.get_added_vocab())))
    )


def _by_words(encode: Encode) -> Encode:
    """Encodes each word once, which is several times faster."""
    known = dict[str, bytes]()

    def encode_words(texts: list[str]) -> list["array[int]"]:
        if len(known) > _MOST_WORDS:
            known.clear()
        rows = [text.replace("\n", " ").split(" ") for text in texts]
        new = list(set(chain.from_iterable(rows)).difference(known))
        known.update(zip(new, map(bytes, encode(new)), strict=True))
        return [array("i", b"".join(map(known.__getitem__, words))) for words in rows]

    return encode_words
