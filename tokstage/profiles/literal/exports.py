"""A `literal` vocabulary as a `tokenizer.json` and as GGUF, ID for ID.

In the first, the pre-tokenizer does the encoding, with one regular expression in the shape of the
tokens' trie. The model only looks each match up, or spells a character that has no token in bytes.
In the second, llama.cpp's tokenizer `rwkv` is longest match.
"""

from typing import Any

from tokstage.formats.gguf import gguf_export
from tokstage.formats.tokenizer_json import (
    BYTE_LEVEL,
    TWIN,
    Json,
    frame,
    name_of_bytes,
    own_config,
    replacing,
    split_on,
    tries_of,
    without_merges,
)
from tokstage.formats.transformers_folder import Form
from tokstage.vocabulary import Vocabulary

_NOTE = (
    "llama.cpp reads any text that spells a special as that special, and adds no <BOS> by itself."
)


def _content(vocabulary: Vocabulary, add_bos: bool) -> Json:
    names = _names(vocabulary)
    regex = _longest_of(_texts(vocabulary))
    return frame(vocabulary, vocabulary.spellable_specials.values(), add_bos) | {
        "normalizer": None,
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [split_on(regex), BYTE_LEVEL],
        },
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


def _add_vocabulary(writer: Any, vocabulary: Vocabulary, types: Any) -> None:
    texts = [_escaped(data) for data in vocabulary.token_bytes]
    kinds = [types.NORMAL] * len(texts)
    for text, id in vocabulary.special_ids.items():
        # llama.cpp looks for a special as it is written here, and reads a backslash as an escape.
        texts[id], kinds[id] = text.replace("\\", "\\\\"), types.CONTROL
    # No text holds the byte 0xFF, so none is read as these tokens.
    for id in (vocabulary.role("word_bound"), *vocabulary.retired):
        texts[id], kinds[id] = _escaped(b"\xff") + texts[id], types.UNUSED
    writer.add_tokenizer_model("rwkv")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)


def _escaped(data: bytes) -> str:
    return "".join([f"\\x{byte:02x}" for byte in data])


GGUF = gguf_export(_add_vocabulary, _NOTE)
