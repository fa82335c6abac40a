"""A `literal` vocabulary as a `tokenizer.json`, ID for ID.

The pre-tokenizer does the encoding, with one regular expression in the shape of the tokens' trie.
The model only looks each match up, or spells a character that has no token in bytes.
"""

import re
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from os.path import commonprefix

from tokstage.formats.hugging_face.files import Form, Json, replacing, split_on, without_merges
from tokstage.vocabulary import Vocabulary

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}
# GPT-2's printable stand-in for each byte.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_ALPHABET = {byte: 256 + n for n, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
_TWIN = "\ufdd0"
"""Ends the string of a token that is spelled like a special. The decoder takes it off."""
_DEEPEST = 12  # groups within groups, of which parsers take only so many
_NEEDS_ESCAPE = re.compile(r"[^ 0-9A-Za-z\x80-\U0010ffff]")
_MOST_STATES = 150_000  # Rust's engine refuses an expression somewhere past 190,000


def _pipeline(vocabulary: Vocabulary) -> Json:
    names = _names(vocabulary)
    decoder: Json = _BYTE_LEVEL
    if any(name.endswith(_TWIN) for name in names):
        decoder = {"type": "Sequence", "decoders": [replacing("", String=_TWIN), decoder]}
    regex = _longest_of(_texts(vocabulary))
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split_on(regex), _BYTE_LEVEL]},
        "decoder": decoder,
        "model": without_merges(names),
    }


def _names(vocabulary: Vocabulary) -> list[str]:
    names = [data.decode("latin-1").translate(_ALPHABET) for data in vocabulary.token_bytes]
    specials = vocabulary.special_ids
    return [
        name + _TWIN if name in specials else name or vocabulary.text(id)
        for id, name in enumerate(names)
    ]


def _texts(vocabulary: Vocabulary) -> list[str]:
    """Of the tokens with more than one character, sorted."""
    pairs = zip(vocabulary.kinds, vocabulary.spelled_values, strict=True)
    return sorted(str(text) for kind, text in pairs if kind not in ("special", "byte", "char"))


def _longest_of(texts: list[str]) -> str:
    """Matches the longest of some sorted texts, or else one character.

    A large trie is cut in several, the last first, so that a text is tried before its prefixes. A
    look-ahead anywhere then makes Rust compile each by itself.
    """
    data = list(map(str.encode, texts))
    states = (
        len(each) - len(commonprefix([before, each])) for before, each in pairwise([b"", *data])
    )
    numbered = zip((total // _MOST_STATES for total in accumulate(states)), texts, strict=True)
    tries = [[text for _, text in trie] for _, trie in groupby(numbered, itemgetter(0))]
    branches = [f"(?:{'|'.join(_branches(trie, 0))})" for trie in reversed(tries)]
    return "|".join([*branches, r"(?=[\s\S])[\s\S]" if len(tries) > 1 else r"[\s\S]"])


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


def _added(vocabulary: Vocabulary) -> list[int]:
    return list(vocabulary.spellable_specials.values())


def _names_beside(vocabulary: Vocabulary, theirs: list[str]) -> list[str]:
    """A token may have become the twin of a special since."""
    plain = set(theirs)
    return [name if name in plain else name.removesuffix(_TWIN) for name in _names(vocabulary)]


FORM = Form(_pipeline, _names_beside, _added)
FILE, FOLDER = FORM.as_file(), FORM.as_folder()
