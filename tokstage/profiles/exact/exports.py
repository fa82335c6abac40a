"""Two stages of `exact` as a `tokenizer.json`, ID for ID.

The normalizer writes a marker before each word start, in place of any implied space. The
pre-tokenizer isolates units. The model is BPE with no merges, so a unit is one token or its
characters. The decoder turns markers back into spaces.
"""

from itertools import groupby

from tokstage.errors import VocabularyError
from tokstage.formats.tokenizer_json import (
    TWIN,
    Json,
    frame,
    own_config,
    replacing,
    split_on,
    without_merges,
)
from tokstage.formats.transformers_folder import Form
from tokstage.text.splitting import WORD_SCHEME, class_ranges
from tokstage.vocabulary import RESERVED, UNK, WORD_BOUND, Vocabulary

_NONCHARACTERS = [chr(point) for point in range(0xFDD0, 0xFDF0)]

_LIMITS = (
    "This runs in `tokenizers`, but not in JavaScript or under constrained decoding, and a word's "
    "offset can start one character early. --profile literal has none of these limits."
)


def _content(vocabulary: Vocabulary, add_bos: bool) -> Json:
    _require_expressible(vocabulary)
    marker, unknown, *_ = (each for each in _NONCHARACTERS if each not in vocabulary.char_ids)
    names = _distinct_names(vocabulary, marker)
    decoders = _decoders(marker, unknown)
    if vocabulary.retired:  # so that no unit is looked up as one
        names = [n + TWIN if id in vocabulary.retired else n for id, n in enumerate(names)]
        decoders.insert(0, replacing("", Regex=f"(?<=[\\s\\S]){TWIN}\\z"))
    has_bytes = "byte" in vocabulary.kinds
    return frame(vocabulary, _added(vocabulary), add_bos) | {
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(marker)},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": _pre_tokenizers(marker)},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": without_merges(
            names, unk_token=RESERVED[UNK], fuse_unk=False, byte_fallback=has_bytes
        ),
    }


def _names_beside(vocabulary: Vocabulary, theirs: list[str]) -> list[str]:
    return [_name(vocabulary, id, theirs[WORD_BOUND]) for id in range(len(vocabulary))]


def _added(vocabulary: Vocabulary) -> list[int]:
    return [id for id in vocabulary.spellable_specials.values() if id != UNK]


FORM = Form(_content, own_config, _names_beside, limits=(_LIMITS,))
FILE, FOLDER = FORM.as_file(), FORM.as_folder()


def _name(vocabulary: Vocabulary, id: int, marker: str) -> str:
    if id == WORD_BOUND:
        return marker
    return marker + vocabulary.text(id) if vocabulary.starts_word(id) else vocabulary.text(id)


def _require_expressible(vocabulary: Vocabulary) -> None:
    if vocabulary.stages == 3:
        raise _refusal("Stage 3", "export an earlier, two-stage version with --at")
    if sum(each not in vocabulary.char_ids for each in _NONCHARACTERS) < 2:
        raise _refusal("every noncharacter", "build without U+FDD0 to U+FDEF")


def _refusal(fault: str, way_out: str) -> VocabularyError:
    return VocabularyError(
        f"Under the profile exact, a tokenizer.json cannot express {fault}. Build with --profile "
        f"literal, use the class tokstage.interop.transformers.TokstageTokenizer, or {way_out}."
    )


def _distinct_names(vocabulary: Vocabulary, marker: str) -> list[str]:
    names: dict[str, int] = {}
    for id in range(len(vocabulary)):
        name = _name(vocabulary, id, marker)
        if names.setdefault(name, id) != id:
            raise _refusal(
                f"a special that is spelled like the token {name!r}", "rename the special"
            )
    return list(names)


def _set_of(letters: str) -> str:
    """The characters of some classes as explicit ranges, so that no Unicode version matters."""
    members = []
    for is_member, group in groupby(class_ranges(), lambda each: each[1] in letters):
        ranges = [points for points, _ in group]
        if is_member:
            members.append(f"\\x{{{ranges[0][0]:x}}}-\\x{{{ranges[-1][-1]:x}}}")
    return "".join(members)


def _normalizers(marker: str) -> list[Json]:
    w, m, c, apostrophe = map(_set_of, "WMC'")
    implied = rf"[{w}{c}][{m}]*\K (?=[{w}])"
    after_other = rf"(?:\A|[^{w}{m}{c}{apostrophe}{marker}])[{m}]*"
    after_lone_apostrophe = rf"[{apostrophe}][{m}]+|(?:\A|[^{w}{m}])[{m}]*[{apostrophe}]"
    other_start = rf"(?:{after_other}|{after_lone_apostrophe})\K(?=[{w}])"
    return [replacing(marker, Regex=implied), replacing(marker, Regex=other_start)]


def _pre_tokenizers(marker: str) -> list[Json]:
    w, m, u, apostrophe = map(_set_of, "WMU'")
    word = rf"{marker}?[{w}][{w}{m}]*(?:[{apostrophe}][{w}][{w}{m}]*)*"
    runs = rf"{word}|[{u}][{u}{m}]*|\x{{0}}"  # what lies between these is a separator
    units = f"{marker}?[^{marker}]{{1,{WORD_SCHEME.longest_unit}}}"
    return [split_on(runs), split_on(units)]


def _decoders(marker: str, unknown: str) -> list[Json]:
    expects_space = rf"(?:[{_set_of('WC')}{unknown}]|(?<={marker}))[{_set_of('M')}]*"
    return [
        replacing(unknown, String=RESERVED[UNK]),
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        replacing(" ", Regex=rf"{expects_space}\K{marker}"),
        replacing("", String=marker),
        replacing("\ufffd", String=unknown),
    ]
