"""tokstage as a tokenizer class of Hugging Face's `transformers`, for every profile."""

from collections.abc import Iterable
from functools import partial
from inspect import signature
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from tokstage.chat.rendering import SpecialEscaper
from tokstage.errors import OptionError, VocabularyError
from tokstage.extras import optional_module
from tokstage.files import StrPath, write_together
from tokstage.formats import vocabulary_file
from tokstage.formats.model_folder import OWN_TOKENIZER
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import AllowedSpecials, VersionRef, Vocabulary

__all__ = ["TokstageTokenizer"]

PreTrainedTokenizer = optional_module(
    "transformers", "transformers", ImportError
).PreTrainedTokenizer

# AutoTokenizer imports a module from the saved folder. That one only points here, so a saved
# tokenizer follows the installed release instead of freezing a copy of this file.
_POINTER = "tokenization_tokstage"
_POINTER_SOURCE = "from tokstage.interop.transformers import TokstageTokenizer  # noqa: F401\n"
_PATTERNS = {
    (False, False): None,
    (True, False): "bos",
    (False, True): "eos",
    (True, True): "bos_eos",
}
_OTHER_PATTERNS = ("none", "prefix_suffix")
_CLS_PATTERNS = ("cls_sep", "cls_double_sep")


class _Encoding(NamedTuple):
    """What transformers asks of a fast tokenizer's result, to make a mask."""

    offsets: list[tuple[int, int]]

    def char_to_token(self, at: int, *_: object) -> int | None:
        return next((n for n, (_, end) in enumerate(self.offsets) if end > at), None)


class TokstageTokenizer(PreTrainedTokenizer):  # type: ignore[misc, valid-type]
    """Reads a store or a vocabulary file, and saves the latter.

    `special_tokens_pattern` ("bos", "eos" or "bos_eos") adds those specials to each text, as do
    `add_bos_token` and `add_eos_token`. Text that spells a special is ordinary text unless
    `split_special_tokens` is False, or a chat template wrote it.
    """

    vocab_files_names = {"vocab_file": OWN_TOKENIZER}  # noqa: RUF012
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
        defaults: dict[str, Any] = dict(vocabulary_of(self.tokenizer).role_texts)
        defaults |= {"split_special_tokens": True, "clean_up_tokenization_spaces": False}
        pattern = _pattern_for(special_tokens_pattern, keywords)
        super().__init__(special_tokens_pattern=pattern, **defaults | keywords)
        roles = vocabulary_of(self.tokenizer).roles
        others = [text for text, id in self.tokenizer.specials.items() if id not in roles]
        self._add_tokens(others, special_tokens=True)
        self.init_kwargs["special_tokens_pattern"] = pattern
        self.init_kwargs["auto_map"] = {"AutoTokenizer": [f"{_POINTER}.TokstageTokenizer", None]}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoTokenizer") -> None:
        """Does nothing: `save_pretrained` always writes what `AutoTokenizer` needs."""

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.vocab_size

    @property
    def add_bos_token(self) -> bool:
        return self.special_tokens_pattern in ("bos", "bos_eos")

    @add_bos_token.setter
    def add_bos_token(self, value: bool) -> None:
        self._set_pattern(value, self.add_eos_token)

    @property
    def add_eos_token(self) -> bool:
        return self.special_tokens_pattern in ("eos", "bos_eos")

    @add_eos_token.setter
    def add_eos_token(self, value: bool) -> None:
        self._set_pattern(self.add_bos_token, value)

    def _set_pattern(self, bos: bool, eos: bool) -> None:
        self.special_tokens_pattern: str | None = _PATTERNS[bool(bos), bool(eos)]
        self.init_kwargs["special_tokens_pattern"] = self.special_tokens_pattern

    @property
    def backend_tokenizer(self) -> object:
        """Only so much of one as tells `generate` that a token like <0xE9> is a byte."""
        decoder = SimpleNamespace(__getstate__=lambda: b'{"type": "ByteFallback"}')
        return SimpleNamespace(decoder=decoder)

    def get_vocab(self) -> dict[str, int]:
        return self._ids.copy()

    def tokenize(self, text: str, **keywords: Any) -> list[str]:
        ids = self.tokenizer.encode(text, allowed_special=self._allowed(keywords))
        return [self._names[id] for id in ids]

    def apply_chat_template(self, conversation: Any, *args: Any, **keywords: Any) -> Any:
        """The template's specials are specials. A message that spells one stays text."""
        bound = signature(super().apply_chat_template).bind(conversation, *args, **keywords)
        given = bound.arguments
        if given.get("tokenize", True):
            extra = given.get("tokenizer_kwargs") or {}
            if not self._allowed(extra):
                for name in {"conversation", "documents"} & given.keys():
                    given[name] = self._escaper().escape(given[name])
                given["tokenizer_kwargs"] = extra | {"is_escaped": True}
        if given.get("return_assistant_tokens_mask"):
            given["tokenizer_kwargs"] = (given.get("tokenizer_kwargs") or {}) | {"is_masked": True}
        return super().apply_chat_template(*bound.args, **bound.kwargs)

    def _encode_plus(self, text: Any, text_pair: Any = None, **keywords: Any) -> Any:
        """Encodes plain texts all at once. The base class then only cuts and pads their IDs."""
        texts = [text] if isinstance(text, str) else text
        is_plain = text_pair is None and all(isinstance(each, str) for each in texts)
        is_plain &= not (
            keywords.get("is_split_into_words") or keywords.get("sanitize_control_tokens")
        )
        if keywords.pop("is_masked", False):
            return self._with_encodings(text, keywords)
        if keywords.pop("return_offsets_mapping", False):
            if (
                not is_plain
                or keywords.get("return_overflowing_tokens")
                or "is_escaped" in keywords
            ):
                raise OptionError(
                    "return_offsets_mapping works only on whole, single texts. For more, export a "
                    "fast tokenizer with `tokstage db export --format transformers`."
                )
            return self._with_offsets(text, keywords)
        if not is_plain or text == "":  # `_prepared` sends an empty one back here
            return super()._encode_plus(text, text_pair, **keywords)
        if keywords.pop("is_escaped", False):
            rows = list(map(self._chat_ids, texts))
        else:
            arrays = self.tokenizer.encode_batch(texts, allowed_special=self._allowed(keywords))
            rows = [ids.tolist() for ids in arrays]
        return self._prepared(text, rows, keywords)

    def _prepared(self, text: Any, rows: list[list[int]], keywords: dict[str, Any]) -> Any:
        given = [ids or "" for ids in rows]  # the base class takes no empty list
        return PreTrainedTokenizer._encode_plus(
            self, given[0] if isinstance(text, str) else given, **keywords
        )

    def _with_offsets(self, text: Any, keywords: dict[str, Any]) -> Any:
        """Padding and added specials have the offsets (0, 0), as in a fast tokenizer."""
        is_one, allowed = isinstance(text, str), self._allowed(keywords)
        encode = partial(self.tokenizer.encode_with_offsets, allowed_special=allowed)
        texts = [text] if is_one else text
        found = list(map(self._encode_chat if keywords.pop("is_escaped", False) else encode, texts))
        asked = {"return_tensors": None, "return_special_tokens_mask": True}
        batch = self._prepared(text, [ids for ids, _ in found], keywords | asked)
        masks = batch["special_tokens_mask"]
        if not keywords.get("return_special_tokens_mask"):
            del batch["special_tokens_mask"]
        rows = []
        for (_, offsets), mask in zip(found, [masks] if is_one else masks, strict=True):
            cut = len(offsets) - mask.count(0) if self.truncation_side == "left" else 0
            kept = iter(offsets[cut:])
            rows.append([(0, 0) if is_added else next(kept) for is_added in mask])
        batch["offset_mapping"] = rows[0] if is_one else rows
        return batch.convert_to_tensors(keywords.get("return_tensors"), prepend_batch_axis=is_one)

    def _with_encodings(self, text: Any, keywords: dict[str, Any]) -> Any:
        batch = self._with_offsets(text, keywords | {"return_tensors": None})
        rows, is_one = batch.pop("offset_mapping"), isinstance(text, str)
        batch._encodings = [  # the start of a word belongs to the word
            _Encoding([(start, end + (0 < start == end)) for start, end in row])
            for row in ([rows] if is_one else rows)
        ]
        return batch.convert_to_tensors(keywords.get("return_tensors"), prepend_batch_axis=is_one)

    def _chat_ids(self, rendered: str) -> list[int]:
        ids, specials = [], self.tokenizer.specials
        for text, special in self._escaper().split(rendered):
            ids += self.tokenizer.encode(text) + ([specials[special]] if special else [])
        return ids

    def _encode_chat(self, rendered: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The IDs, and where each lies in the escaped text."""
        escaper, specials = self._escaper(), self.tokenizer.specials
        ids: list[int] = []
        offsets: list[tuple[int, int]] = []
        start = 0
        for text, special in escaper.split(rendered):
            own, spans = self.tokenizer.encode_with_offsets(text)
            places = [start + place for place in escaper.places_in(text)]
            ids += own + ([specials[special]] if special else [])
            offsets += ((places[first], places[last]) for first, last in spans)
            start = places[-1] + len(special)
            offsets += [(places[-1], start)] if special else []
        return ids, offsets

    def _escaper(self) -> SpecialEscaper:
        return SpecialEscaper(vocabulary_of(self.tokenizer).spellable_specials)

    def _allowed(self, keywords: dict[str, Any]) -> AllowedSpecials:
        return () if keywords.get("split_special_tokens", self.split_special_tokens) else "all"

    def _tokenize(self, text: str, **keywords: Any) -> list[str]:
        return self.tokenize(text, split_special_tokens=True)

    def _convert_token_to_id(self, token: str) -> int | None:
        return self._ids.get(token, self.tokenizer.unk_id)

    def _convert_id_to_token(self, index: int) -> str:
        return "" if index >= self.vocab_size else self._names[self.tokenizer.token(index).id]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self._decode(list(map(self._convert_token_to_id, filter(None, tokens))))

    def _decode(self, token_ids: Any, skip_special_tokens: bool = False, **_: Any) -> str:
        """An embedding is often padded past the vocabulary, and a model may pick such a row."""
        size = self.vocab_size
        ids = [id for id in ([token_ids] if isinstance(token_ids, int) else token_ids) if id < size]
        return self.tokenizer.decode(ids, show_special=not skip_special_tokens)

    def add_special_tokens(
        self, special_tokens_dict: dict[str, Any], *args: Any, **keywords: Any
    ) -> int:
        for value in (special_tokens_dict or {}).values():  # before any is assigned
            self._require_specials(value if isinstance(value, list | tuple) else [value])
        return int(super().add_special_tokens(special_tokens_dict, *args, **keywords))

    def _add_tokens(self, new_tokens: Iterable[Any] | None, special_tokens: bool = False) -> int:
        self._require_specials(tokens := list(new_tokens or ()))
        return int(super()._add_tokens(tokens, special_tokens=True))

    def _require_specials(self, tokens: Iterable[Any]) -> None:
        """An ID handed out here would be handed out again by the store's next extension."""
        specials = self.tokenizer.specials
        for token in tokens:
            if str(token) not in specials:
                raise VocabularyError(
                    f"Only the store gives out IDs. Add {str(token)!r} with `tokstage db extend "
                    "--special TEXT`, then load the tokenizer again."
                )

    def save_vocabulary(
        self, save_directory: str, filename_prefix: str | None = None
    ) -> tuple[str, ...]:
        name = "-".join(filter(None, [filename_prefix, self.vocab_files_names["vocab_file"]]))
        files = {
            name: vocabulary_file.serialize(vocabulary_of(self.tokenizer)),
            f"{_POINTER}.py": _POINTER_SOURCE.encode(),
        }
        write_together(Path(save_directory), files)
        return tuple(str(Path(save_directory, name)) for name in files)


def _pattern_for(pattern: str | None, keywords: dict[str, Any]) -> str | None:
    """Takes `add_bos_token` and `add_eos_token` out of `keywords`; they override `pattern`."""
    has_cls = keywords.get("cls_token") and keywords.get("sep_token")
    if pattern not in (*_PATTERNS.values(), *_OTHER_PATTERNS, *(_CLS_PATTERNS if has_cls else ())):
        raise OptionError(
            f"special_tokens_pattern must be bos, eos, bos_eos or None, not {pattern!r}."
        )
    bos, eos = (keywords.pop(f"add_{end}_token", None) for end in ("bos", "eos"))
    if bos is None and eos is None:
        return pattern
    ends = (pattern or "").split("_")
    return _PATTERNS[
        "bos" in ends if bos is None else bool(bos), "eos" in ends if eos is None else bool(eos)
    ]


def _token_names(vocabulary: Vocabulary) -> list[str]:
    """A distinct string for each ID: `▁` marks a word's start, and `#ID` tells twins apart."""
    taken, names = set(vocabulary.special_ids), []
    for id, kind in enumerate(vocabulary.kinds):
        name = vocabulary.text(id)
        if id != vocabulary.roles.word_bound and vocabulary.starts_word(id):
            name = "▁" + name
        while kind != "special" and name in taken:
            name += f"#{id}"
        taken.add(name)
        names.append(name)
    return names
