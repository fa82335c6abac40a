"""A regular expression in the shape of some texts' trie, which matches the longest of them."""

import re
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from os.path import commonprefix

_DEEPEST = 12  # groups within groups, of which parsers take only so many
_NEEDS_ESCAPE = re.compile(r"[^ 0-9A-Za-z\x80-\U0010ffff]")
_MOST_STATES = 150_000  # Rust's engine refuses an expression somewhere past 190,000


def tries_of(texts: list[str]) -> list[str]:
    """Alternatives that match the longest of some sorted texts.

    A large trie is cut in several, the last first, so that a text is tried before its prefixes.
    """
    data = list(map(str.encode, texts))
    states = (
        len(each) - len(commonprefix([before, each])) for before, each in pairwise([b"", *data])
    )
    numbered = zip((total // _MOST_STATES for total in accumulate(states)), texts, strict=True)
    tries = [[text for _, text in trie] for _, trie in groupby(numbered, itemgetter(0))]
    return [f"(?:{'|'.join(_branches(trie, 0))})" for trie in reversed(tries)]


def _branches(texts: list[str], depth: int) -> list[str]:
    """Alternatives that match the longest of some sorted texts.

    >>> _branches(["ab", "abc", "abd", "ax", "b."], 0)
    ['a(?:b[cd]?|x)', 'b\\\\x2e']
    """
    if depth == _DEEPEST:
        return list(map(_escaped, sorted(texts, key=len, reverse=True)))
    branches = []
    for _, alike in groupby(texts, lambda text: text[0]):
        group = list(alike)
        shared = commonprefix(group)
        rests = [text[len(shared) :] for text in group if text != shared]
        if not rests:
            more = ""
        elif max(map(len, rests)) == 1:
            more = f"[{_escaped(''.join(rests))}]"
        else:
            more = f"(?:{'|'.join(_branches(rests, depth + 1))})"
        branches.append(_escaped(shared) + more + ("?" if rests and shared == group[0] else ""))
    return branches


def _escaped(text: str) -> str:
    """In the one way that Oniguruma, Rust and JavaScript all read alike."""
    return _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def split_on(regex: str) -> dict[str, object]:
    """The pre-tokenizer of `tokenizers` that isolates each match."""
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}
