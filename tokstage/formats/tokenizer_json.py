"""A two-stage vocabulary as the `tokenizer.json` of Hugging Face's `tokenizers`, ID for ID.

The normalizer writes a marker before each word start, in place of any implied space. The
pre-tokenizer isolates units. The model is BPE with no merges, so a unit is one token or its
characters. The decoder turns markers back into spaces.
"""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from tokstage.errors import VocabularyError
from tokstage.formats.export import Export
from tokstage.text.classes import class_ranges
from tokstage.text.profile import EXACT
from tokstage.vocabulary import RESERVED, UNK, WORD_BOUND, Vocabulary

_NONCHARACTERS = [chr(point) for point in range(0xFDD0, 0xFDF0)]


def serialize(vocabulary: Vocabulary) -> bytes:
    _require_expressible(vocabulary)
    marker, unknown, *_ = (each for each in _NONCHARACTERS if each not in vocabulary.char_ids)
    specials = {
        id: text for text, id in vocabulary.special_ids.items() if id not in (UNK, WORD_BOUND)
    }
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {
        "special": True
    }
    content = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": id, "content": text} | flags for id, text in specials.items()],
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(marker)},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": _pre_tokenizers(marker)},
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": _decoders(marker, unknown)},
        "model": {
            "type": "BPE",
            "unk_token": RESERVED[UNK],
            "fuse_unk": False,
            "byte_fallback": "byte" in vocabulary.kinds,
            "ignore_merges": True,
            "vocab": _names(vocabulary, marker),
            "merges": [],
        },
    }
    return json.dumps(content, separators=(",", ":")).encode()


def is_earlier_export(path: Path, vocabulary: Vocabulary) -> bool:
    """Whether the file is a tokenizer.json all of whose IDs mean the same in `vocabulary`."""
    try:
        names = json.loads(path.read_bytes())["model"]["vocab"]
        marker = list(names)[WORD_BOUND]
        return all(name == _name(vocabulary, id, marker) for name, id in names.items())
    except (LookupError, RecursionError, TypeError, ValueError, AttributeError):
        return False


EXPORT = Export(lambda saved: serialize(saved.vocabulary), is_earlier_export)


def _name(vocabulary: Vocabulary, id: int, marker: str) -> str:
    if id == WORD_BOUND:
        return marker
    return marker + vocabulary.text(id) if vocabulary.starts_word(id) else vocabulary.text(id)


def _require_expressible(vocabulary: Vocabulary) -> None:
    if vocabulary.stages == 3:
        fault, way_out = "Stage 3", "export an earlier, two-stage version with --at"
    elif sum(each not in vocabulary.char_ids for each in _NONCHARACTERS) < 2:
        fault, way_out = "every noncharacter", "build without U+FDD0 to U+FDEF"
    else:
        return
    raise _refusal(fault, way_out)


def _refusal(fault: str, way_out: str) -> VocabularyError:
    return VocabularyError(
        f"A tokenizer.json cannot express {fault}. Use the class "
        f"tokstage.interop.transformers.TokstageTokenizer, or {way_out}."
    )


def _names(vocabulary: Vocabulary, marker: str) -> dict[str, int]:
    names: dict[str, int] = {}
    for id in range(len(vocabulary)):
        name = _name(vocabulary, id, marker)
        if names.setdefault(name, id) != id:
            raise _refusal(
                f"a special that is spelled like the token {name!r}", "rename the special"
            )
    return names


def _set_of(letters: str) -> str:
    """The characters of some classes as explicit ranges, so that no Unicode version matters."""
    members = []
    for is_member, group in groupby(class_ranges(), lambda each: each[1] in letters):
        ranges = [points for points, _ in group]
        if is_member:
            members.append(f"\\x{{{ranges[0][0]:x}}}-\\x{{{ranges[-1][-1]:x}}}")
    return "".join(members)


def _replace(content: str, **pattern: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": pattern, "content": content}


def _normalizers(marker: str) -> list[dict[str, Any]]:
    w, m, c, apostrophe = map(_set_of, "WMC'")
    implied = rf"[{w}{c}][{m}]*\K (?=[{w}])"
    after_other = rf"(?:\A|[^{w}{m}{c}{apostrophe}{marker}])[{m}]*"
    after_lone_apostrophe = rf"[{apostrophe}][{m}]+|(?:\A|[^{w}{m}])[{m}]*[{apostrophe}]"
    other_start = rf"(?:{after_other}|{after_lone_apostrophe})\K(?=[{w}])"
    return [_replace(marker, Regex=implied), _replace(marker, Regex=other_start)]


def _pre_tokenizers(marker: str) -> list[dict[str, Any]]:
    w, m, u, apostrophe = map(_set_of, "WMU'")
    word = rf"{marker}?[{w}][{w}{m}]*(?:[{apostrophe}][{w}][{w}{m}]*)*"
    runs = rf"{word}|[{u}][{u}{m}]*|\x{{0}}"  # what lies between these is a separator
    units = f"{marker}?[^{marker}]{{1,{EXACT.scheme.longest_unit}}}"
    return [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in (runs, units)
    ]


def _decoders(marker: str, unknown: str) -> list[dict[str, Any]]:
    expects_space = rf"(?:[{_set_of('WC')}{unknown}]|(?<={marker}))[{_set_of('M')}]*"
    return [
        _replace(unknown, String=RESERVED[UNK]),
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        _replace(" ", Regex=rf"{expects_space}\K{marker}"),
        _replace("", String=marker),
        _replace("\ufffd", String=unknown),
    ]
