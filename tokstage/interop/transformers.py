"""tokstage as a tokenizer class of Hugging Face's `transformers`, at two stages or three."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

try:
    from transformers import PreTrainedTokenizer
except ImportError as error:
    message = "This needs transformers. In the clone, run: pip install '.[transformers]'"
    raise ImportError(message) from error

from tokstage.errors import VocabularyError
from tokstage.files import StrPath, write_whole
from tokstage.formats import vocabulary_file
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import BOS, EOS, PAD, RESERVED, UNK, WORD_BOUND, VersionRef, Vocabulary

__all__ = ["TokstageTokenizer"]

# AutoTokenizer imports a module from the saved folder. That one only points here, so a saved
# tokenizer follows the installed release instead of freezing a copy of this file.
_POINTER = "tokenization_tokstage"
_POINTER_SOURCE = f"from {__name__} import TokstageTokenizer  # noqa: F401\n"
_ROLES = {"pad_token": PAD, "unk_token": UNK, "bos_token": BOS, "eos_token": EOS}


class TokstageTokenizer(PreTrainedTokenizer):  # type: ignore[misc]
    """Reads a store or a vocabulary file, and saves the latter.

    `special_tokens_pattern` ("bos", "eos" or "bos_eos") adds those specials to each text. Text
    that spells a special is ordinary text unless `split_special_tokens` is False.
    """

    vocab_files_names = {"vocab_file": "tokstage.jsonl"}  # noqa: RUF012
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(
        self,
        vocab_file: StrPath,
        at: VersionRef = None,
        special_tokens_pattern: str | None = None,
        **keywords: Any,
    ) -> None:
        self.tokenizer = Tokenizer.load(vocab_file, at)
        self._names = _token_names(vocabulary_of(self.tokenizer))
        self._ids = {name: id for id, name in enumerate(self._names)}
        defaults: dict[str, Any] = {role: RESERVED[id] for role, id in _ROLES.items()}
        defaults |= {"split_special_tokens": True, "clean_up_tokenization_spaces": False}
        super().__init__(special_tokens_pattern=special_tokens_pattern, **defaults | keywords)
        self._add_tokens(list(self.tokenizer.specials)[len(RESERVED) :], special_tokens=True)
        self.init_kwargs["special_tokens_pattern"] = special_tokens_pattern
        self.init_kwargs["auto_map"] = {"AutoTokenizer": [f"{_POINTER}.TokstageTokenizer", None]}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoTokenizer") -> None:
        """Does nothing: `save_pretrained` always writes what `AutoTokenizer` needs."""

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.vocab_size

    def get_vocab(self) -> dict[str, int]:
        return self._ids.copy()

    def tokenize(self, text: str, **keywords: Any) -> list[str]:
        as_text = keywords.get("split_special_tokens", self.split_special_tokens)
        ids = self.tokenizer.encode(text, allowed_special=() if as_text else "all")
        return [self._names[id] for id in ids]

    def _tokenize(self, text: str, **keywords: Any) -> list[str]:
        return self.tokenize(text, split_special_tokens=True)

    def _convert_token_to_id(self, token: str) -> int:
        return self._ids.get(token, UNK)

    def _convert_id_to_token(self, index: int) -> str:
        return self._names[self.tokenizer.token(index).id]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self.tokenizer.decode(map(self._convert_token_to_id, tokens), show_special=True)

    def _decode(self, token_ids: Any, skip_special_tokens: bool = False, **_: Any) -> str:
        ids = [token_ids] if isinstance(token_ids, int) else token_ids
        return self.tokenizer.decode(ids, show_special=not skip_special_tokens)

    def _add_tokens(self, new_tokens: Iterable[Any] | None, special_tokens: bool = False) -> int:
        """An ID handed out here would be handed out again by the store's next extension."""
        tokens, specials = list(new_tokens or ()), self.tokenizer.specials
        for token in tokens:
            if str(token) not in specials:
                raise VocabularyError(
                    f"Only the store gives out IDs. Add {str(token)!r} with `tokstage db extend "
                    "--special TEXT`, then load the tokenizer again."
                )
        return int(super()._add_tokens(tokens, special_tokens=True))

    def save_vocabulary(
        self, save_directory: str, filename_prefix: str | None = None
    ) -> tuple[str, ...]:
        name = "-".join(filter(None, [filename_prefix, self.vocab_files_names["vocab_file"]]))
        files = {
            Path(save_directory, name): vocabulary_file.serialize(vocabulary_of(self.tokenizer)),
            Path(save_directory, f"{_POINTER}.py"): _POINTER_SOURCE.encode(),
        }
        for path, data in files.items():
            write_whole(path, data)
        return tuple(map(str, files))


def _token_names(vocabulary: Vocabulary) -> list[str]:
    """A distinct string for each ID: `▁` marks a word's start, and `#ID` tells twins apart."""
    taken, names = set(vocabulary.special_ids), []
    for id, kind in enumerate(vocabulary.kinds):
        name = vocabulary.text(id)
        if id != WORD_BOUND and vocabulary.starts_word(id):
            name = "▁" + name
        while kind != "special" and name in taken:
            name += f"#{id}"
        taken.add(name)
        names.append(name)
    return names
