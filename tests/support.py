"""Small vocabularies, texts and processes for the tests."""

import json
import re
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from hypothesis import strategies as st

from tokstage.counts.counting import CountSpec, count_documents
from tokstage.counts.counts import columns_of
from tokstage.learn.learner import learn, with_rules
from tokstage.options import Growth, Resources
from tokstage.profiles.exact import EXACT
from tokstage.profiles.literal import LITERAL
from tokstage.vocabulary import empty_vocabulary

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, str(ROOT / "cli.py")]
ENGINES = ["c", "portable", "python"]

BARE = {"byte_fallback": False, "min_count": 1}
"""For cases that are worked out by hand: no bytes among the IDs, and a word seen once counts."""
BARE_FLAGS = ["--no-byte-fallback", "--min-count=1"]

STORY = (
    "The cat sat on the mat. The dog ran, then the cat ran.\n\n"
    "They were playing and saying that the play is the thing; don't os.path.\n"
)

PLAYING = (
    "we play and they play and you play. we say and they say and you say.\n"
    "we are playing, saying, walking, talking, reading and looking.\n"
    "you like playing; they like saying.\n"
)

# Every class in every UTF-8 length, and runs that pass a key's 15 bytes and a unit's 64 characters.
FRAGMENTS = [
    *"abZ7éжअ𐐀  ,.”)-(\n\t'’\0東ター𠀀\u0301\u093e\u200d\U000e0100🦉。\u00a0",
    *[
        "the",
        " the",
        "ing",
        "\r\n",
        "a" * 14,
        "b" * 31,
        "B" * 31,
        "THE",
        "z" * 63,
        "東" * 33,
        " " * 20,
        "a'" * 32,
    ],
]
BROKEN = [
    b"\xff",
    b"\x80",
    b"\xe2\x82",
    b"\xed\xa0\x80",
    b"\xc0\xaf",
    b"\xf4\x90\x80\x80",
    b"\xf0\x9f",
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join)
byte_strings = st.lists(
    st.sampled_from([fragment.encode() for fragment in FRAGMENTS] + BROKEN), max_size=60
).map(b"".join)


def in_the_manual(page, language, holding):
    """The one block of code that holds these words."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    (block,) = (e for e in re.findall(rf"(?s)```{language}\n(.*?)```", text) if holding in e)
    return block


def case(name):
    return json.loads((ROOT / "tests" / "cases" / name).read_text(encoding="utf-8"))


def counts_of(*documents, profile=EXACT, threads=1, sampled=False, **keywords):
    return count_documents(
        [[text.encode()] for text in documents],
        CountSpec(profile.scheme, sampled),
        Resources(threads=threads),
        **keywords,
    )


def units_of(counts):
    rows = (row for columns in columns_of(counts.units) for row in zip(*columns, strict=True))
    return Counter({(text, bool(starts_word)): count for text, starts_word, count in rows})


def vocabulary_of(*documents, profile=EXACT, **growth):
    if not {"words", "vocab_size"} & set(growth):
        growth["vocab_size"] = 1000
    empty = empty_vocabulary(profile)
    growth = ({} if profile.scheme.own_bytes else BARE) | growth
    growth = Growth(**growth, given=frozenset(growth))
    growth = with_rules(empty, growth, {})
    learned = learn(empty, counts_of(*documents, profile=profile, sampled=True), growth)
    return empty.extended(learned.entries, growth.stages or empty.stages)


def literal_with(*texts):
    """A `literal` vocabulary of just these strings. Its Stage 1 ends at ID 260."""
    base = vocabulary_of("", profile=LITERAL, digits=1)
    new = [("char", each) for each in sorted(set("".join(texts))) if not each.isascii()]
    return base.extended(new + [("piece", text) for text in texts if len(text) > 1], 3)


def longest_match(token_bytes, data):
    """The whole of `literal`'s encoding, written with no help from the package."""
    ids = {token: id for id, token in enumerate(token_bytes) if token}
    prefixes = {token[:n] for token in ids for n in range(len(token) + 1)}
    found, at = [], 0
    while at < len(data):
        end = best = at + 1
        while end <= len(data) and data[at:end] in prefixes:
            best, end = end if data[at:end] in ids else best, end + 1
        found.append(ids[data[at:best]])
        at = best
    return found


def texts_of(tokenizer, ids):
    return [tokenizer.token(id).text for id in ids]


def rows(path, query):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query).fetchall()


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
