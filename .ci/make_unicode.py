"""Writes unicode_17.py: `python .ci/make_unicode.py`, with `regex==2025.11.3`.

That table is part of the profile `exact/1`. A later Unicode needs a new profile.
"""

import re
import sys
import textwrap
from pathlib import Path

import regex

UNSPACED_SCRIPTS = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
_SCRIPTS = "".join(rf"\p{{Script={script}}}" for script in UNSPACED_SCRIPTS)

# A later line overrides an earlier one. "_" stands for the class of the space.
PATTERNS = {
    "W": r"[\p{L}\p{N}]",
    "U": rf"(?=[\p{{L}}\p{{N}}])[{_SCRIPTS}]|[\u3006\u3031-\u3035\u303c\u30fc\uff70\uff9e\uff9f]",
    "M": r"[\p{M}\u200c\u200d]",
    "C": r"[,.;:!?)\]}”\u060c\u061b\u061f\u0964\u0965]",
    "'": "['’]",
    "_": " ",
    "0": r"\x00",
}

HEADER = '''"""The classes of Unicode 17.0, written by make_unicode.py: range starts and classes."""

RANGES = """
'''


def has_unicode_17() -> bool:
    """Unicode 17.0 has 159,801 graphic and format characters; no other version does."""
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    return len(regex.sub(r"[\p{Cn}\p{Co}\p{Cs}\p{Cc}]+", "", everything)) == 159_801


def table_source() -> str:
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    classes = ["O"] * len(everything)
    for letter, pattern in PATTERNS.items():
        for match in regex.finditer(pattern, everything):
            classes[match.start()] = letter
    runs = re.finditer(r"(.)\1*", "".join(classes))
    entries = " ".join(f"{run.start():x}:{run[1]}" for run in runs)
    return HEADER + textwrap.fill(entries, 100) + '\n"""\n'


if __name__ == "__main__":
    if not has_unicode_17():
        sys.exit("This regex does not carry Unicode 17.0. Install regex==2025.11.3.")
    table = Path(__file__).parent.parent / "tokstage/text/unicode_17.py"
    table.write_text(table_source(), encoding="utf-8")
