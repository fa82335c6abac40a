"""Which strings may become tokens, and the kind and recipe of each. No encoder knows these."""

import re
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import replace
from itertools import filterfalse, product
from string import digits as DIGITS  # noqa: N812
from typing import Any

from tokstage.engine import current_engine
from tokstage.engine.interface import Shape, Slices
from tokstage.errors import OptionError
from tokstage.learn.rules import usual_shapes
from tokstage.learn.steering import denial_test, either
from tokstage.options import SHAPES, Growth
from tokstage.text.secrets import PART_OF_AN_ADDRESS
from tokstage.text.splitting import unicode_classes
from tokstage.vocabulary import (
    KINDS,
    LONGEST_COMPOSITION,
    RESERVED,
    Entry,
    Kind,
    Value,
    Vocabulary,
)

_LIFTED_BY_FREE = [spec.name for spec in Growth.specs() if "if_free" in spec.metadata]
_HEAD = 4  # characters
_AT = ord("@")
# In the letters of `unicode_classes`.
_WORD_OR_HEAD = re.compile(r" W(?:'?W|M)*'?")
_JOIN = re.compile(r"[WUM][CO]|[CO'] +[WU]")
_WITHIN_A_UNIT = re.compile(r"(?:'?W|M)*'?|[UM]+|[COM' ]+")


def with_shapes(vocabulary: Vocabulary, growth: Growth, remembered: dict[str, Any]) -> Growth:
    """Each rule as it is given, or else as the store remembers it, or else its default."""
    given = {name: value for name, value in growth.stated().items() if name in SHAPES}
    if vocabulary.versions and isinstance(growth.digits, int):
        kept = _digits_kept_by(vocabulary)
        if isinstance(kept, int) and kept > growth.digits:
            raise OptionError(
                f"--digits {growth.digits} cannot apply: this store has the groups of {kept}, "
                "and no ID is ever taken back. Leave it out, or build a new store."
            )
    remembered = {name: value for name, value in remembered.items() if name in SHAPES}
    if growth.free not in (None, remembered.get("free", False)):  # it overrides what it lifts
        remembered = {n: value for n, value in remembered.items() if n not in _LIFTED_BY_FREE}
    elif vocabulary.versions and not remembered:
        remembered = {"digits": _digits_kept_by(vocabulary)}
    rules = remembered | given
    return replace(growth, **usual_shapes(bool(rules.get("free"))) | rules)


def _digits_kept_by(vocabulary: Vocabulary) -> int | str:
    """A vocabulary file holds no rules, but the way that it splits numbers shows."""
    numbers = [data for data in vocabulary.token_bytes if re.search(rb"[0-9]", data)]
    longest = max(map(len, numbers))
    is_regular = longest <= 3 and set(numbers) == {
        group.encode() for group in digit_groups(longest)
    }
    return longest if is_regular else "any"


def digit_groups(longest: int) -> list[str]:
    return ["".join(each) for n in range(1, longest + 1) for each in product(DIGITS, repeat=n)]


def kind_of(text: str) -> Kind:
    """
    >>> [kind_of(text) for text in ("é", " play", "ing", ".\\n\\n", "東京", " of the")]
    ['char', 'word', 'piece', 'piece', 'piece', 'composition']
    """
    if len(text) == 1:
        return "char"
    classes = text.translate(unicode_classes())
    if _WORD_OR_HEAD.fullmatch(classes):
        return "word"
    return "piece" if _WITHIN_A_UNIT.fullmatch(classes) else "composition"


def is_join(text: str) -> bool:
    """Whether it has punctuation after a word, or a word after punctuation and white space.

    >>> [is_join(text) for text in (" said,", ". The", ".path", " don't", "a_b", " हिन्दी")]
    [True, True, False, False, False, False]
    """
    plain = " ".join(text.split()).replace("_", "\0")  # which has a class of its own
    return bool(_JOIN.search(plain.translate(unicode_classes())))


def forbidden_characters(growth: Growth) -> str:
    """Those that no learned token holds. A store cannot keep a NUL within a text."""
    return "\0" if growth.digits == "any" else "\0" + DIGITS


def shape_filter(
    vocabulary: Vocabulary, growth: Growth, stages: int, barred: Collection[str]
) -> Callable[[Slices], list[bytes]]:
    """Gives those strings that may become tokens. None may hold a `barred` character."""
    most_bytes = growth.max_token_bytes or usual_shapes(is_free=False)["max_token_bytes"]
    shape = Shape(
        forbidden_characters(growth) + "".join(barred),
        most_bytes,
        most_words=min(growth.max_words or most_bytes, most_bytes),
        keeps_borders=not growth.free,
        is_one_word=growth.max_words == 1,
    )
    taken = {*RESERVED, *vocabulary.special_ids, *growth.specials, *vocabulary.retired_texts}
    taken_bytes, is_denied = set(map(str.encode, taken)), denial_test(growth)
    if growth.joins is False:
        is_denied = either(is_denied, is_join)
    if stages == 2:
        is_denied = either(is_denied, lambda text: kind_of(text) == "composition")

    def allowed(slices: Slices) -> list[bytes]:
        strings = current_engine().shaped(shape, slices)
        strings = [
            data
            for data in filterfalse(taken_bytes.__contains__, strings)
            if _AT not in data
            or growth.allow_secrets
            or not PART_OF_AN_ADDRESS.search(data.decode())
        ]
        return [data for data in strings if not is_denied(data.decode())] if is_denied else strings

    return allowed


class NewTokens:
    """The tokens that a version will add. It takes only strings that lower IDs can spell."""

    def __init__(self, vocabulary: Vocabulary, required: list[Entry]) -> None:
        self._vocabulary, self._retired = vocabulary.for_encoding(), vocabulary.retired_texts
        self._entries = required.copy()
        self._recipes: dict[str, list[str]] = {}
        self._texts = {str(text) for kind, text in self._lower() if kind not in ("special", "byte")}
        self._reach = {text[:_HEAD]: len(text) for text in sorted(self._texts, key=len)}
        self.added: list[str] = []

    def has(self, text: str) -> bool:
        return text in self._texts

    def add(self, texts: Iterable[str]) -> list[str]:
        """The texts come from the best to the worst, and Stage 2 keeps that order.

        Characters go first and compositions last, so that each finds its parts. Gives back those
        that cannot be spelled.
        """
        kinds = {text: kind_of(text) for text in texts if text not in self._texts}
        kinds = {text: kind for text, kind in kinds.items() if text not in self._retired}

        lower = [text for text, kind in kinds.items() if kind != "composition"]
        compositions = [text for text, kind in kinds.items() if kind == "composition"]
        lower.sort(key=lambda text: len(text) > 1)
        for text in lower + sorted(compositions, key=len):
            if kinds[text] == "composition":
                if not (parts := _fewest_parts(text, self._texts, self._reach)):
                    continue
                self._recipes[text] = parts
            elif kinds[text] == "char" or self._texts.issuperset(text):
                self._entries.append((kinds[text], text))
            else:
                continue
            self._texts.add(text)
            self.added.append(text)
            if len(text) > self._reach.get(head := text[:_HEAD], 0):
                self._reach[head] = len(text)
        return [text for text in kinds if text not in self._texts]

    def force(self, text: str) -> None:
        """Also adds its characters, and its halves if eight parts cannot spell it."""
        if self.add([*text, text]):
            spaces = [at for at in range(1, len(text) - 1) if text[at] == " "]
            middle = min(spaces or [len(text) // 2], key=lambda at: abs(2 * at - len(text)))
            self.force(text[:middle])
            self.force(text[middle:])
            self.add([text])

    def entries(self) -> list[Entry]:
        """In the order of the stages. A composition follows its parts, since it is longer."""
        self._entries.sort(key=_place)
        lower, compositions = self._lower(), sorted(self._recipes, key=len)
        ids = {text: id for id, (kind, text) in enumerate(lower) if kind != "special"}
        ids |= {text: id for id, text in enumerate(compositions, len(lower))}
        recipes = (tuple(map(ids.__getitem__, self._recipes[text])) for text in compositions)
        return self._entries + [("composition", recipe) for recipe in recipes]

    def _lower(self) -> list[Entry]:
        """All but the new compositions, each with its text."""
        vocabulary = self._vocabulary
        return [*zip(vocabulary.kinds, vocabulary.spelled_values, strict=True), *self._entries]


def _place(entry: Entry) -> tuple[int, Value]:
    kind, value = entry
    return min(KINDS.index(kind), KINDS.index("word")), value if kind == "char" else ""


def _fewest_parts(text: str, tokens: Container[str], reach: Mapping[str, int]) -> list[str] | None:
    """Of equal recipes, one that parts the text between words. `reach` has the length of the
    longest token for each head.

    >>> _fewest_parts(" of the", {" of", " the", " of t", "he"}, {" of ": 5, " the": 4})
    [' of', ' the']
    """
    cut = len(text)
    while (cut := text.rfind(" ", 1, cut)) > 0:
        if text[:cut] in tokens and text[cut:] in tokens:
            return [text[:cut], text[cut:]]
    reached: dict[int, list[str]] = {0: []}
    frontier = [0]
    for _ in range(LONGEST_COMPOSITION - 1):
        starts, frontier = frontier, []
        for start in starts:
            longest = reach.get(text[start : start + _HEAD], _HEAD - 1)
            for end in range(min(start + longest, len(text) - 1), start, -1):
                if end not in reached and (part := text[start:end]) in tokens:
                    reached[end] = [*reached[start], part]
                    if text[end:] in tokens:
                        return [*reached[end], text[end:]]
                    frontier.append(end)
    return None
