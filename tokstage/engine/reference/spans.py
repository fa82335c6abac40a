"""The offsets of tokens whose sizes are fixed."""

from itertools import accumulate

from tokstage.engine.interface import IdBuffer


def spans(ids: list[int], advances: IdBuffer, widths: IdBuffer, /) -> list[tuple[int, int]]:
    ends = accumulate(advances[id] for id in ids)
    return [(end - widths[id], end) for id, end in zip(ids, ends, strict=True)]
