"""Writes a GGUF file: a vocabulary, and the weights of a Llama folder or of a converted file."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tokstage.errors import OptionError
from tokstage.extras import how_to_install
from tokstage.files import cannot_write, draft_of, is_blank
from tokstage.formats.export import Export, Saved
from tokstage.formats.hugging_face.fitting import require_fit
from tokstage.formats.hugging_face.model_folder import ModelFolder, end_of_turn, template_for
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary

_FINGERPRINT = "tokstage.fingerprint"
_HEAD_SIZE = 4096


def gguf_export(add_vocabulary: Callable[[Any, Vocabulary, Any], None], note: str) -> Export:
    """`add_vocabulary` takes a writer, the vocabulary, and the types of tokens."""

    def write(saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        vocabulary, types = saved.vocabulary, library().TokenType
        from tokstage.formats.gguf.llama import Checkpoint

        folder = ModelFolder(Path(exporting.model)) if exporting.model else None
        notes = require_fit(folder, vocabulary) if folder else []
        checkpoint = Checkpoint(folder.path, vocabulary) if folder else None
        if not checkpoint and _holds_a_model(path):
            raise OptionError(f"{path} holds a model. Give --model again, or another name.")
        with writing(path, "llama", vocabulary) as writer:
            add_vocabulary(writer, vocabulary, types)
            for role in vocabulary.role_texts:
                getattr(writer, f"add_{role}_id")(getattr(vocabulary.roles, role[:3]))
            add_template(writer, vocabulary, template_for(vocabulary, exporting, folder))
            if checkpoint:
                checkpoint.add_to(writer)
        return [note, *notes]

    return Export(write, _is_earlier, ("chat_template", "model"))


def library() -> Any:
    try:
        import gguf
    except ImportError:
        raise OptionError(
            f"The format gguf needs the package gguf. {how_to_install('gguf', 'gguf')}"
        ) from None
    return gguf


@contextmanager
def writing(path: Path, architecture: str, vocabulary: Vocabulary) -> Iterator[Any]:
    """A writer to fill. The file appears if the block succeeds."""
    with draft_of(path) as draft:
        writer = library().GGUFWriter(draft, architecture, use_temp_file=True)
        try:
            writer.add_string(_FINGERPRINT, vocabulary.version.fingerprint)
            yield writer
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        except OSError as error:
            raise cannot_write(path, error) from error
        finally:
            writer.close()


def add_template(writer: Any, vocabulary: Vocabulary, template: Any) -> None:
    if template:
        writer.add_chat_template(template)
    if (turn_end := end_of_turn(vocabulary, template)) is not None:
        writer.add_eot_token_id(turn_end)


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
    fingerprints = [
        each.encode() for v in vocabulary.versions for each in (v.fingerprint, *v.formerly)
    ]
    return is_blank(path) or (found is not None and found[1] in fingerprints)
