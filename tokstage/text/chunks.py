"""Cuts a stream of bytes: at markers, and into chunks that the engine can take apart."""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from tokstage.text.secrets import point_outside_secrets
from tokstage.text.splitting import Scheme, Span

Bytes = bytes | memoryview

CHUNK_SIZE = 1 << 20
CONTINUATION_BYTES = range(0x80, 0xC0)
_FIRST_WINDOW = 64
# A border is certain once this many characters after it are known: an apostrophe and a letter.
_LOOKAHEAD = 2
SPECIAL_MARK = b"\xfe"
"""No text holds this byte."""
COUNTED, UNCOUNTED = b"\xfd", b"\xfc"
"""Nor these. From each on, a document's IDs count towards a model's loss, or do not."""
_CUT = b"\xfb"
ANSWER = re.compile(b"(?<=%b)[^%b%b]+" % (COUNTED, COUNTED, UNCOUNTED))


class Chunk(NamedTuple):
    """UTF-8 that begins and ends between units, with the classes on either side of it.

    `before` is empty at the start of a document, and `after` at its end.
    """

    data: Bytes
    before: str = ""
    after: str = ""


def chat_or_blocks(document: Iterable[bytes]) -> bytes | Iterator[bytes]:
    """A chat with switches is held whole. It has one near its start, and a long text none."""
    blocks, head = iter(document), b""
    while len(head) < CHUNK_SIZE and (block := next(blocks, None)) is not None:
        head += block
    has_switch = COUNTED in head or UNCOUNTED in head
    return b"".join([head, *blocks]) if has_switch else chain([head], blocks)


def split_at_switches(chat: bytes) -> list[bytes]:
    r"""Text and switches in turns. A pattern would take several times as long.

    >>> split_at_switches(UNCOUNTED + b"Why?" + COUNTED + b"So.")
    [b'', b'\xfc', b'Why?', b'\xfd', b'So.']
    """
    for switch in (COUNTED, UNCOUNTED):
        chat = chat.replace(switch, _CUT + switch + _CUT)
    return chat.split(_CUT)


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


def _joined(blocks: list[Bytes]) -> Bytes:
    return blocks[0] if len(blocks) == 1 else b"".join(blocks)


class _Border(NamedTuple):
    offset: int
    before: str
    after: str


def _last_cut(scheme: Scheme, data: memoryview, before: str) -> _Border | None:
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


def _cut_in(scheme: Scheme, data: memoryview, start: int, before: str | None) -> _Border | None:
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
    return _Border(
        offset=start + len(head.encode("utf-8", "surrogateescape")),
        before="W" if in_word else classes[:point].rstrip("M")[-1:] or "O",
        after=classes[point],
    )


def _run_around(scheme: Scheme, classes: str, point: int) -> Span | None:
    return next((run for run in scheme.runs(classes) if run.start < point < run.end), None)


def with_marks(special: str) -> bytes:
    """A special in a form that no text can spell."""
    return SPECIAL_MARK + special.encode() + SPECIAL_MARK


def pattern_for(markers: Collection[bytes]) -> re.Pattern[bytes]:
    """Matches the leftmost and longest, as its one group."""
    return re.compile(b"(%b)" % b"|".join(map(re.escape, sorted(markers, key=len, reverse=True))))


class SplitAt:
    """Yields the stretches between markers, each as blocks. Markers match leftmost and longest.

    Use a stretch up before asking for the next. `marker` is then what ended it, or is empty at
    the end of the stream.

    >>> [b"".join(stretch) for stretch in SplitAt([b"a-", b"-b-c"], [b"-", b"--"])]
    [b'a', b'b', b'c']
    """

    def __init__(self, blocks: Iterable[bytes], markers: Collection[bytes]) -> None:
        self._blocks = blocks
        self._markers = markers
        self.marker = b""

    def __iter__(self) -> Iterator[Iterable[bytes]]:
        if not self._markers:
            yield self._blocks
            return
        segments = self.segments()
        yield self._stretch(segments)
        while self.marker:
            yield self._stretch(segments)

    def _stretch(self, segments: Iterator[tuple[bytes, bytes]]) -> Iterator[bytes]:
        self.marker = b""
        for text, marker in segments:
            yield text
            if marker:
                self.marker = marker
                return

    def segments(self) -> Iterator[tuple[bytes, bytes]]:
        """Some text, and the marker directly after it, if any."""
        if not self._markers:
            yield from ((block, b"") for block in self._blocks)
            return
        pattern, longest = pattern_for(self._markers), max(map(len, self._markers))
        blocks, held, more = iter(self._blocks), b"", True
        while more:
            block = next(blocks, None)
            more = block is not None
            data, start = held + (block or b""), 0
            # A marker that begins past this point may go on in the next block.
            certain = len(data) - (longest - 1) if more else len(data)
            for match in pattern.finditer(data):
                if match.start() >= certain:
                    break
                yield data[start : match.start()], match[0]
                start = match.end()
            if start < certain:
                yield data[start:certain], b""
            held = data[max(start, certain) :]
