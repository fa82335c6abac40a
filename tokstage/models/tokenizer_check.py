"""Holds a patched folder's tokenizer against its source's, as `AutoTokenizer` loads them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from tokstage.errors import ModelError
from tokstage.formats.model_folder import ModelFolder
from tokstage.formats.tokenizer_files import GENERIC_CLASSES
from tokstage.formats.tokenizer_json import Json
from tokstage.models.loading import load_auto_tokenizer, load_tokenizer

Agree = Callable[[list[int], list[int]], bool]
"""Whether the source's IDs and the copy's stand for the same."""

_DEFAULTS = ("padding_side", "truncation_side", "model_input_names", "clean_up_tokenization_spaces")
_SETTINGS = (*_DEFAULTS, "model_max_length", "chat_template", "special_tokens_map")
_TEXTS = (
    "Hello, world. It's one of the plain ones.",
    " A space first,\ttabs  and   runs of them:  1999\r\n\n    x = 3.14\n",
    "Café, cafe\u0301, Привет, తెలుగు, 東京の大学, مرحبا and 🦉",
)
_CHAT = [
    {"role": "user", "content": "What is one of the plain ones?"},
    {"role": "assistant", "content": "This is."},
    {"role": "user", "content": "Thank you."},
]


class TokenizerCheck:
    def __init__(self, source: ModelFolder) -> None:
        self._source, self.auto = source, load_auto_tokenizer(source)

    @property
    def defaults(self) -> Json:
        """What the source's class settles, which another class must be told."""
        settings = {name: getattr(self.auto, name) for name in _DEFAULTS}
        return settings | dict(self.auto.special_tokens_map)

    def distinct(self) -> list[Any]:
        """The source's tokenizer, and if its class reads text otherwise, its file's too."""
        if type(self.auto).__name__ in GENERIC_CLASSES:
            return [self.auto]
        both = [self.auto, self._as_filed]
        first, second = (each(list(_TEXTS), verbose=False)["input_ids"] for each in both)
        return both[:1] if first == second else both

    def require_same(self, copy: Path, size: int, agree: Agree, texts: Iterable[str]) -> None:
        """`size` is the number of IDs that the copy is to have, and `texts` use its new ones."""
        new = load_auto_tokenizer(ModelFolder(copy))
        if difference := next(self._differences(new, size, agree, texts), None):
            raise ModelError(
                f"AutoTokenizer would not treat the result as it does {self._source.path}: "
                f"{difference} would differ. Nothing was written. Save that tokenizer again with "
                "`save_pretrained`, and start from that."
            )

    def _differences(
        self, new: Any, size: int, agree: Agree, texts: Iterable[str]
    ) -> Iterator[str]:
        old = self.auto
        yield from (f"its {key}" for key in _SETTINGS if getattr(old, key) != getattr(new, key))
        if len(new) > size:
            yield "the number of its IDs"
        specials = list(filter(new.get_added_vocab().__contains__, old.get_added_vocab()))
        samples = {
            **{f"the IDs of {text[:30]!r}": [text] for text in (*_TEXTS, *texts)},
            "the IDs of a pair of texts": list(_TEXTS[:2]),
            "the IDs of its specials": ["".join(f"{each}a {each} b" for each in specials)],
            "the IDs of its roles": [" ".join(map(str, old.all_special_tokens))],
        }
        with suppress(TemplateError, TypeError, ValueError):  # it has none, or wants another chat
            chat = old.apply_chat_template(_CHAT, add_generation_prompt=True, tokenize=False)
            samples["the IDs of a chat"] = [chat]
        for name, sample in samples.items():
            # Some classes put other rules in place of a file's. The model learned the file's.
            if not (
                _is_alike(old, new, sample, agree) or _is_alike(self._as_filed, new, sample, agree)
            ):
                yield name

    @cached_property
    def _as_filed(self) -> Any:
        return load_tokenizer(self._source)


def _is_alike(old: Any, new: Any, sample: list[str], agree: Agree) -> bool:
    before, after = (each(*sample, verbose=False)["input_ids"] for each in (old, new))
    return agree(before, after) and old.decode(before) == new.decode(after)
