"""Stage 3: compositions, learned from a sample of the corpus as the lower stages encode it."""

from collections.abc import Sequence

import numpy as np

from tokstage.engine.documents import document_encoder
from tokstage.engine.interface import BARRIER, Search
from tokstage.learn.sequences import (
    USE,
    Array,
    RecipeContest,
    Sequences,
    best,
    frequent_sequences,
    promise,
)
from tokstage.learn.steering import EntryTest
from tokstage.vocabulary import LONGEST_COMPOSITION, STAGE_OF, WORD_BOUND, Entry, Vocabulary

# The worth of a use close to another of the same token. What recurs in one place says less
# about other text than what recurs in many.
_REPEAT = 3
_NEARBY = 768  # IDs
_POOL_FACTOR = 5
# A candidate must occur this many times less often than the average token would, or more.
_RARITY = 16


class CompositionLearner:
    def __init__(self, vocabulary: Vocabulary, passages: Sequence[str], min_count: int) -> None:
        self._vocabulary = vocabulary
        self._min_count = max(min_count, 2)
        text = _lower_ids(vocabulary, passages)
        existing = Sequences.of(vocabulary.composition_ids)
        self._contest = RecipeContest(text, existing, len(vocabulary), self._worth)

    def candidates(self, size: int, passes: EntryTest | None) -> Sequences:
        """A pool from which to choose `size` compositions."""
        text, total = self._contest.text, size + len(self._contest.existing)
        floor = max(self._min_count, len(text) // (_RARITY * (total + len(self._vocabulary))))
        search = Search(text, None, LONGEST_COMPOSITION, floor, _NEARBY)
        found, uses, places = frequent_sequences(search)
        whole = text[found.starts + found.lengths - 1] != WORD_BOUND
        found, values = found[whole], _worth_of(uses, places)[whole]
        found = found[best(promise(values, found.lengths), _POOL_FACTOR * total)]
        if not passes:
            return found
        entries: list[Entry] = [("composition", ids) for ids in found.tuples()]
        return found[np.array(passes(self._vocabulary, entries), bool)]

    def narrow(self, candidates: Sequences, size: int, rounds: int) -> tuple[Sequences, Array]:
        """The best `size`, and their scores on the sample."""
        return self._contest.narrow(candidates, size, rounds)

    def spelled_share(self, compositions: Sequences) -> float:
        """The share of the sample's IDs that are a lone letter or `<WORD_BOUND>`."""
        contest, classes = self._contest, self._vocabulary.scheme.classes()
        ids = contest.encoder(contest.existing + compositions)(contest.text)
        uses = np.bincount(ids, minlength=contest.first_id)
        chars = self._vocabulary.char_ids.items()
        letters = [id for character, id in chars if classes[ord(character)] in "WUM"]
        return float(uses[[WORD_BOUND, *letters]].sum() / max(len(ids) - uses[BARRIER], 1))

    def worth_of_a_use(self) -> Array:
        """For each lower ID, the average worth of its uses after the first, up to `USE`."""
        uses, places = self._usage(self._contest.text, self._contest.first_id)
        return np.where(uses > 1, _worth_of(uses, places) // np.maximum(uses - 1, 1), USE)

    def _worth(self, encoded: Array, id_count: int) -> Array:
        uses, places = self._usage(encoded, id_count)
        return np.where(uses >= self._min_count, _worth_of(uses, places), 0)

    def _usage(self, encoded: Array, id_count: int) -> tuple[Array, Array]:
        """How often each ID is used, and in how many stretches of the text."""
        uses, places = np.bincount(encoded, minlength=id_count), np.zeros(id_count, np.int64)
        step = max(_NEARBY * len(encoded) // len(self._contest.text), 1)
        for start in range(0, len(encoded), step):
            places[encoded[start : start + step]] += 1  # once, however often an ID is there
        return uses, places


def _worth_of(uses: Array, places: Array) -> Array:
    """The first use is worth nothing: what was seen once may never come again."""
    worth: Array = USE * (places - 1) + _REPEAT * (uses - places)
    return worth


def _lower_ids(vocabulary: Vocabulary, passages: Sequence[str]) -> Array:
    """The passages as Stage 2 covers them, with a barrier for whatever cannot be a part."""
    kept = [id for id, kind in enumerate(vocabulary.kinds) if kind != "composition"]
    lower = Vocabulary(vocabulary.profile).extended(
        list(map(vocabulary.entries().__getitem__, kept)), 3
    )
    buffer, _ = document_encoder(lower).encoder.encode_batch(passages, False, True)

    def as_part(id: int) -> int:
        kind = vocabulary.kinds[id]
        is_text = STAGE_OF[kind] == 2 or (kind == "char" and vocabulary.values[id] != "\0")
        return id if (is_text and id not in vocabulary.retired) or id == WORD_BOUND else BARRIER

    return np.array(list(map(as_part, kept)), np.uint32)[np.frombuffer(buffer, np.uint32)]
