"""Gives each chosen string its kind, its ID and its recipe."""

from collections.abc import Container, Iterable

from tokstage.learn.literal.shapes import kind_of
from tokstage.vocabulary import LONGEST_COMPOSITION, STAGE_OF, Entry, Vocabulary


class Draft:
    """The tokens that a version will add. It takes only strings that lower IDs can spell."""

    def __init__(self, vocabulary: Vocabulary, required: list[Entry]) -> None:
        self._vocabulary, self._retired = vocabulary.for_encoding(), vocabulary.retired_texts
        self._entries = required.copy()
        self._recipes: dict[str, list[str]] = {}
        self._texts = {str(text) for kind, text in self._lower() if kind not in ("special", "byte")}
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

        def parts_first(text: str) -> tuple[int, int]:
            stage = STAGE_OF[kinds[text]]
            return stage, len(text) if stage == 3 else 0

        for text in sorted(kinds, key=parts_first):
            if kinds[text] == "composition":
                if not (parts := _fewest_parts(text, self._texts)):
                    continue
                self._recipes[text] = parts
            elif kinds[text] == "char" or self._texts.issuperset(text):
                self._entries.append((kinds[text], text))
            else:
                continue
            self._texts.add(text)
            self.added.append(text)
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
        places = {"special": 0, "byte": 1, "char": 2}
        self._entries.sort(
            key=lambda entry: (places.get(entry[0], 3), entry[1] if entry[0] == "char" else "")
        )
        lower, compositions = self._lower(), sorted(self._recipes, key=len)
        ids = {text: id for id, (kind, text) in enumerate(lower) if kind != "special"}
        ids |= {text: id for id, text in enumerate(compositions, len(lower))}
        recipes = (tuple(map(ids.__getitem__, self._recipes[text])) for text in compositions)
        return self._entries + [("composition", recipe) for recipe in recipes]

    def _lower(self) -> list[Entry]:
        """All but the new compositions, each with its text."""
        vocabulary = self._vocabulary
        return [*zip(vocabulary.kinds, vocabulary.spelled_values, strict=True), *self._entries]


def _fewest_parts(text: str, tokens: Container[str]) -> list[str] | None:
    """Of equal recipes, one that parts the text between words.

    >>> _fewest_parts(" of the", {" of", " the", " of t", "he"})
    [' of', ' the']
    """
    cut = len(text)
    while (cut := text.rfind(" ", 1, cut)) > 0:
        if text[:cut] in tokens and text[cut:] in tokens:
            return [text[:cut], text[cut:]]
    reached: dict[int, list[str]] = {0: []}
    frontier = [0]
    for _ in range(LONGEST_COMPOSITION):
        for start in frontier:
            if text[start:] in tokens:
                return [*reached[start], text[start:]]
        starts, frontier = frontier, []
        for start in starts:
            for end in range(len(text) - 1, start, -1):
                if end not in reached and text[start:end] in tokens:
                    reached[end] = [*reached[start], text[start:end]]
                    frontier.append(end)
    return None
