"""Cuts a document into chunks that can be split into units independently of each other."""

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tokstage.text.scheme import Scheme, Span
from tokstage.text.secrets import point_outside_secrets

Bytes = bytes | memoryview

CHUNK_SIZE = 1 << 20
_FIRST_WINDOW = 64
# A border is certain once this many characters after it are known: an apostrophe and a letter.
_LOOKAHEAD = 2


class Chunk(NamedTuple):
    """UTF-8 that begins and ends between units, with the classes on either side of it.

    `before` is empty at the start of a document, and `after` at its end.
    """

    data: Bytes
    before: str = ""
    after: str = ""


def chunks_of(scheme: Scheme, blocks: Iterable[Bytes], size: int = CHUNK_SIZE) -> Iterator[Chunk]:
    """The chunks of one document, at least one. They depend on its bytes, not on its blocks.

    A chunk exceeds `size` only where one unit does. No border parts a secret, if any other will do.
    """
    pending: list[Bytes] = []
    held, wanted, before = 0, size, ""
    for block in blocks:
        pending.append(block)
        held += len(block)
        if held <= wanted:
            continue
        data = memoryview(_joined(pending))
        while len(data) > wanted:
            cut = _last_cut(scheme, data[:wanted], before)
            if cut is None:
                wanted *= 2
                continue
            yield Chunk(data[: cut.offset], before, cut.after)
            data, before, wanted = data[cut.offset :], cut.before, size
        pending, held = [data], len(data)
    yield Chunk(_joined(pending), before)


def batches_of(chunks: Iterable[Chunk], size: int = CHUNK_SIZE) -> Iterator[list[Chunk]]:
    """Groups small chunks, so that each call into the engine has enough to do."""
    batch: list[Chunk] = []
    held = 0
    for chunk in chunks:
        batch.append(chunk)
        held += len(chunk.data) + 64  # so that empty documents fill a batch too
        if held >= size // 2:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _joined(blocks: list[Bytes]) -> Bytes:
    return blocks[0] if len(blocks) == 1 else b"".join(blocks)


class _Cut(NamedTuple):
    offset: int
    before: str
    after: str


def _last_cut(scheme: Scheme, data: memoryview, before: str) -> _Cut | None:
    """A border near the end of `data`. Nearly always the last few characters show one."""
    window = _FIRST_WINDOW
    while window < len(data):
        start = len(data) - window
        for _ in range(3):
            start += data[start] & 0xC0 == 0x80  # the rest of a character that began earlier
        if cut := _cut_in(scheme, data, start, before=None):
            return cut
        window *= 128
    return _cut_in(scheme, data, 0, before)


def _cut_in(scheme: Scheme, data: memoryview, start: int, before: str | None) -> _Cut | None:
    """The last border in `data[start:]`. `before` is None where what precedes is unknown."""
    text, _ = codecs.utf_8_decode(data[start:], "surrogateescape", False)
    classes = (before or "") + text.translate(scheme.classes())
    if before is None:  # what leading marks and apostrophes belong to is unknown too
        classes = classes.lstrip("M'")
    first = len(before or "")
    point = len(classes) - _LOOKAHEAD
    shift = len(classes) - len(text)
    if (outside := point_outside_secrets(text, max(point - shift, 0)) + shift) > first:
        point = min(point, outside)
    elif before is None:
        return None
    run = _run_around(scheme, classes, point)
    if run and run.start > first:
        point, run = run.start, None
    elif run and before is not None:  # one run fills the chunk: cut where a unit ends
        point -= (point - first) % scheme.longest_unit
    elif run:
        return None
    if point <= first:
        return None
    in_word = run is not None and classes[run.start] == "W"
    head = text[: len(text) - (len(classes) - point)]
    return _Cut(
        offset=start + len(head.encode("utf-8", "surrogateescape")),
        before="W" if in_word else classes[:point].rstrip("M")[-1:] or "O",
        after=classes[point],
    )


def _run_around(scheme: Scheme, classes: str, point: int) -> Span | None:
    return next((run for run in scheme.runs(classes) if run.start < point < run.end), None)
