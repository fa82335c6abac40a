"""What a format offers to `db export`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tokstage.files import write_whole
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary


class Saved(NamedTuple):
    vocabulary: Vocabulary
    word_limit: int | None = None
    """MSE-GLM's `vocab_size`, which limits Stage 2 alone."""


class Export(NamedTuple):
    write: Callable[[Saved, Path, Exporting], Sequence[str]]
    """Writes all or nothing, and returns what a person should know about the result."""
    is_earlier: Callable[[Path, Vocabulary], bool] | None = None
    """For a format that tokstage cannot read back: whether this would replace only an earlier
    export of the same vocabulary."""
    options: tuple[str, ...] = ()
    """Those of `Exporting` that it honours."""


def plain_export(serialize: Callable[[Saved], bytes]) -> Export:
    def write(saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        write_whole(path, serialize(saved))
        return ()

    return Export(write)


def template_for(vocabulary: Vocabulary, exporting: Exporting) -> str | None:
    """The source of the chat template that was asked for, once it is known to fit."""
    if exporting.chat_template is None:
        return None
    from tokstage.corpus.chat import CHATML, ChatTemplate

    template = ChatTemplate(exporting.chat_template, vocabulary.role_texts)
    template.require_specials(vocabulary.special_ids)
    # transformers leaves it to the template to begin a chat with <BOS>.
    is_ours = template.source == CHATML
    return "{{ bos_token }}" + CHATML if is_ours and exporting.add_bos else template.source
