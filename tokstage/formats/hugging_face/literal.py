"""A `literal` vocabulary as a `tokenizer.json`, ID for ID.

The pre-tokenizer does the encoding, with one regular expression in the shape of the tokens' trie.
The model only looks each match up, or spells a character that has no token in bytes.
"""

from tokstage.formats.hugging_face.files import Form
from tokstage.formats.hugging_face.parts import frame, own_config, without_merges
from tokstage.text.byte_level import BYTE_LEVEL, name_of_bytes
from tokstage.text.trie_regex import split_on, tries_of
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.pipeline import TWIN, Json, replacing


def _content(vocabulary: Vocabulary, add_bos: bool) -> Json:
    names = _names(vocabulary)
    regex = _longest_of(_texts(vocabulary))
    return frame(vocabulary, vocabulary.spellable_specials.values(), add_bos) | {
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split_on(regex), BYTE_LEVEL]},
        "decoder": _decoder(vocabulary, names),
        "model": without_merges(names),
    }


def _decoder(vocabulary: Vocabulary, names: list[str]) -> Json:
    """ID 4 is never produced, and is no added token, which text could spell. So it writes nothing,
    unless a special is beyond ASCII: JavaScript garbles those in a sequence of decoders."""
    twins = [replacing("", String=TWIN)] if any(name.endswith(TWIN) for name in names) else []
    if not twins and not all(map(str.isascii, vocabulary.special_ids)):
        return BYTE_LEVEL
    silenced = replacing("", Regex=f"^{names[vocabulary.role('word_bound')]}$")
    return {"type": "Sequence", "decoders": [silenced, *twins, BYTE_LEVEL]}


def _names(vocabulary: Vocabulary) -> list[str]:
    names = list(map(name_of_bytes, vocabulary.token_bytes))
    specials = vocabulary.special_ids
    return [
        name + TWIN if name in specials else name or vocabulary.text(id)
        for id, name in enumerate(names)
    ]


def _texts(vocabulary: Vocabulary) -> list[str]:
    """Of the tokens with more than one character, sorted."""
    live = vocabulary.for_encoding()
    pairs = zip(live.kinds, live.spelled_values, strict=True)
    return sorted(str(text) for kind, text in pairs if kind not in ("special", "byte", "char"))


def _longest_of(texts: list[str]) -> str:
    """Or else one character. A look-ahead anywhere makes Rust compile each trie by itself."""
    tries = tries_of(texts)
    return "|".join([*tries, r"(?=[\s\S])[\s\S]" if len(tries) > 1 else r"[\s\S]"])


FORM = Form(_content, own_config, lambda vocabulary, _: _names(vocabulary))
FILE, FOLDER = FORM.as_file(), FORM.as_folder()
