"""A `literal` vocabulary as GGUF, for llama.cpp, whose tokenizer `rwkv` is longest match."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokstage.errors import OptionError
from tokstage.extras import how_to_install
from tokstage.files import cannot_write, draft_of, is_blank
from tokstage.formats.export import Export, Saved, template_for
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary

_FINGERPRINT = "tokstage.fingerprint"
_HEAD_SIZE = 4096
_NOTE = (
    "llama.cpp reads any text that spells a special as that special, and adds no <BOS> by itself."
)


def _write(saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
    try:
        import gguf
    except ImportError:
        raise OptionError(
            f"The format gguf needs the package gguf. {how_to_install('gguf', 'gguf')}"
        ) from None
    from tokstage.formats.llama import Checkpoint

    vocabulary = saved.vocabulary
    template = template_for(vocabulary, exporting)
    checkpoint = Checkpoint(Path(exporting.model), vocabulary) if exporting.model else None
    with draft_of(path) as draft:
        writer = gguf.GGUFWriter(draft, "llama", use_temp_file=True)
        try:
            writer.add_string(_FINGERPRINT, vocabulary.version.fingerprint)
            _add_vocabulary(writer, vocabulary, gguf.TokenType)
            if template:
                writer.add_chat_template(template)
            if checkpoint:
                checkpoint.add_to(writer)
            elif _holds_a_model(path):
                raise OptionError(f"{path} holds a model. Give --model again, or another name.")
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        except OSError as error:
            raise cannot_write(path, error) from error
        finally:
            writer.close()
    return [_NOTE]


def _add_vocabulary(writer: Any, vocabulary: Vocabulary, types: Any) -> None:
    texts = [_escaped(data) for data in vocabulary.token_bytes]
    kinds = [types.NORMAL] * len(texts)
    for text, id in vocabulary.special_ids.items():
        # llama.cpp looks for a special as it is written here, and reads a backslash as an escape.
        texts[id], kinds[id] = text.replace("\\", "\\\\"), types.CONTROL
    # No text holds the byte 0xFF, so none is read as this token.
    unused = vocabulary.role("word_bound")
    texts[unused], kinds[unused] = _escaped(b"\xff") + texts[unused], types.UNUSED
    writer.add_tokenizer_model("rwkv")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    for role, text in vocabulary.role_texts.items():
        getattr(writer, f"add_{role}_id")(vocabulary.special_ids[text])
    writer.add_add_bos_token(False)


def _escaped(data: bytes) -> str:
    return "".join([f"\\x{byte:02x}" for byte in data])


def _head(path: Path) -> bytes:
    if is_blank(path):
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_SIZE)


def _holds_a_model(path: Path) -> bool:
    """The header counts the tensors, after the signature and the format's version."""
    return any(_head(path)[8:16])


def _is_earlier(path: Path, vocabulary: Vocabulary) -> bool:
    found = re.match(rb"(?s)GGUF.*?%b.{12}([0-9a-f]{64})" % _FINGERPRINT.encode(), _head(path))
    fingerprints = [version.fingerprint.encode() for version in vocabulary.versions]
    return is_blank(path) or (found is not None and found[1] in fingerprints)


EXPORT = Export(_write, _is_earlier, ("chat_template", "model"))
