"""Character classes, each written as one letter so that splitting rules read as patterns.

W  a letter or number of a script with spaces     O  anything else, but for these three:
U  one of a script without                           a space, which is its own letter
M  a mark or joiner                               '  an apostrophe
C  a closer                                       0  U+0000
"""

from functools import cache

from tokstage.text.unicode_17 import RANGES

CODE_POINTS = 0x110000


def class_ranges() -> list[tuple[range, str]]:
    """Every code point, in ranges of one class, as of Unicode 17.0."""
    entries = RANGES.split()
    starts = [int(entry[:-2], 16) for entry in entries]
    stops = [*starts[1:], CODE_POINTS]
    letters = (entry[-1].replace("_", " ") for entry in entries)
    return list(zip(map(range, starts, stops), letters, strict=True))


@cache
def unicode_classes() -> str:
    """The class of each code point, as a table for `str.translate`.

    >>> "It’s 東京, é".translate(unicode_classes())
    "WW'W UUC W"
    """
    return "".join([letter * len(points) for points, letter in class_ranges()])
