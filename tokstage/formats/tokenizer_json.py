"""The parts of a `tokenizer.json` of Hugging Face: how to read them, and how to make them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise, repeat
from operator import itemgetter
from os.path import commonprefix
from typing import Any

from tokstage.vocabulary import Vocabulary

Json = dict[str, Any]
TWIN = "\ufdd0"
"""Ends the string of a token that must not be looked up. The decoder takes it off."""
_MATCHING = ("single_word", "lstrip", "rstrip", "normalized")
PLAIN_SPECIAL = dict.fromkeys(_MATCHING, False) | {"special": True}
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_STAND_INS = {byte: 256 + n for n, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
_BYTES = dict.fromkeys(_STAND_INS, 0xFFFD) | {point: byte for byte, point in _STAND_INS.items()}

BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}
_NO_MERGE = 1 << 62
_DEEPEST = 12  # groups within groups, of which parsers take only so many
_NEEDS_ESCAPE = re.compile(r"[^ 0-9A-Za-z\x80-\U0010ffff]")
_MOST_STATES = 150_000  # Rust's engine refuses an expression somewhere past 190,000


def steps_of(step: Json | None) -> list[Json]:
    """A normalizer, a pre-tokenizer or a decoder, with its sequences laid flat."""
    if step and step["type"] == "Sequence":
        inner = step.get("normalizers") or step.get("pretokenizers") or step.get("decoders") or []
        return [each for one in inner for each in steps_of(one)]
    return [step] if step else []


def kind_of_model(model: Json) -> str:
    """Older files do not say."""
    usual = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    return str(model.get("type", usual))


def ids_in_model(model: Json) -> dict[str, int]:
    """Unigram lists each token with its score."""
    vocab = model["vocab"]
    return {name: id for id, (name, _) in enumerate(vocab)} if isinstance(vocab, list) else vocab


def ids_in(tokenizer: Json) -> dict[str, int]:
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    return ids_in_model(tokenizer["model"]) | added


def merges_in(model: Json) -> Iterator[Sequence[str]]:
    """Older files have each pair as one string."""
    return (each.split(" ") if isinstance(each, str) else each for each in model["merges"])


def before_last_merge(
    parts: list[int], ranks: Mapping[tuple[int, int], int], results: Sequence[int]
) -> list[int]:
    """Applies BPE's merges in place, until two parts are left or no merge fits.

    >>> before_last_merge([1, 2, 3], {(2, 3): 0, (1, 2): 1}, [23, 12])
    [1, 23]
    """
    order = list(map(ranks.get, pairwise(parts), repeat(_NO_MERGE)))
    while len(parts) > 2 and (rank := min(order)) != _NO_MERGE:
        at = order.index(rank)
        parts[at : at + 2] = [results[rank]]
        del order[at]
        if at:
            order[at - 1] = ranks.get((parts[at - 1], parts[at]), _NO_MERGE)
        if at < len(order):
            order[at] = ranks.get((parts[at], parts[at + 1]), _NO_MERGE)
    return parts


def replacing(content: str, **pattern: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


def frame(vocabulary: Vocabulary, added: Iterable[int], add_bos: bool) -> Json:
    """All but its pipeline. `added` are the specials that it recognises in text."""
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": id, "content": vocabulary.text(id), **PLAIN_SPECIAL} for id in added
        ],
        "post_processor": adding_bos(vocabulary) if add_bos else None,
    }


def own_config(vocabulary: Vocabulary) -> Json:
    return {
        **vocabulary.role_texts,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }


def without_merges(names: list[str], **settings: object) -> Json:
    """A model in which a string is one token, or else its characters."""
    ids = {name: id for id, name in enumerate(names)}
    return {"type": "BPE", **settings, "ignore_merges": True, "vocab": ids, "merges": []}


def adding_bos(vocabulary: Vocabulary) -> Json:
    """The post-processor that starts each text with <BOS>."""
    special = vocabulary.text(id := vocabulary.role("bos"))

    def text(name: str, type_id: int) -> list[Json]:
        return [
            {"SpecialToken": {"id": special, "type_id": type_id}},
            {"Sequence": {"id": name, "type_id": type_id}},
        ]

    bos = {"id": special, "ids": [id], "tokens": [special]}
    return {
        "type": "TemplateProcessing",
        "single": text("A", 0),
        "pair": text("A", 0) + text("B", 1),
        "special_tokens": {special: bos},
    }


def name_of_bytes(data: bytes) -> str:
    """
    >>> name_of_bytes(" é".encode())
    'ĠÃ©'
    """
    return data.decode("latin-1").translate(_STAND_INS)


def bytes_named(name: str) -> bytes:
    """A name with a character that stands for no byte is its own text."""
    try:
        return name.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        return name.encode()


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
