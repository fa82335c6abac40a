"""Writes tokstage/text/secret_odds.py: `python .ci/make_odds.py FOLDER...`.

It counts the names that two or more source files in the folders share. The table in use is from
the packages of the `test` extra and Debian's C headers, which no benchmark reads.
"""

import re
import sys
from collections import Counter
from itertools import pairwise, product
from math import log2
from pathlib import Path
from string import ascii_lowercase

from tokstage.text.secrets import KIND_OF, LOWER, SIGN, UPPER

SOURCES = (".py", ".pyi", ".js", ".ts", ".h")
NAME = re.compile(rb"[\w+/-]{8,}")
NUMBER = re.compile(rb"[0-9a-fA-F]{8}|\d{5}")
LIMIT = 9

MODULE = '''"""How much likelier a character is in a random string than in a name, in half bits.

Written by make_odds.py.
"""

# A row for each letter from a to z, with a column for each letter after it.
LETTERS = """
{letters}
"""

# A row for each two kinds of character in a row, with a column for the kind after them.
KINDS = """
{kinds}
"""
'''


def names_in(folders):
    files = (p for each in folders for p in Path(each).rglob("*") if p.suffix in SOURCES)
    found = Counter(n for p in files if p.is_file() for n in set(NAME.findall(p.read_bytes())))
    return [name for name, count in found.items() if count > 1 and not NUMBER.search(name)]


def row(chances, counts):
    total = sum(counts) + len(counts) / 2
    odds = (2 * log2(p * total / (n + 0.5)) for p, n in zip(chances, counts, strict=True))
    return " ".join(f"{max(-LIMIT, min(LIMIT, round(each))):2}" for each in odds)


def chances_after(kinds):
    """Of each kind in a random string, which may well keep to one case."""
    if SIGN in kinds or {LOWER, UPPER} == set(kinds):
        return 0.43, 0.43, 0.12, 0.02
    return (0.3, 0.7, 0.2, 0.02) if UPPER in kinds else (0.7, 0.3, 0.2, 0.02)


def main(folders):
    pairs, triples = Counter(), Counter()
    for name in names_in(folders):
        kinds = bytes([SIGN, SIGN]) + name.translate(KIND_OF)
        triples.update(zip(kinds, kinds[1:], kinds[2:], strict=False))
        for word in re.findall("[A-Z]*[a-z]*", name.decode()):
            pairs.update(pairwise(word.lower()))
    letters = (row([1 / 26] * 26, [pairs[a, b] for b in ascii_lowercase]) for a in ascii_lowercase)
    kinds = (
        row(chances_after(before), [triples[*before, kind] for kind in range(4)])
        for before in product(range(4), repeat=2)
    )
    module = MODULE.format(letters="\n".join(letters), kinds="\n".join(kinds))
    (Path(__file__).parent.parent / "tokstage" / "text" / "secret_odds.py").write_text(module)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
