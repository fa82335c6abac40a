"""The learner's fixed passes: one contest on the counted units, then two on a sample of text."""

from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice

import numpy as np

from tokstage.counts.counts import Counts
from tokstage.learn.growing import Learned, Learner, Task
from tokstage.learn.literal.contest import Contest, Standings
from tokstage.learn.literal.evidence import Evidence
from tokstage.learn.literal.recipes import Draft
from tokstage.learn.literal.shapes import digit_groups, forbidden_characters, settle, shape_test
from tokstage.learn.pieces import LONGEST_PIECE, top_units
from tokstage.learn.sequences import as_weights
from tokstage.learn.stage1 import special_entries
from tokstage.options import Growth
from tokstage.vocabulary import LONGEST_COMPOSITION, Entry, Vocabulary

# For each contest on the sample: its new candidates and its first field, both for each ID of the
# room, and its rounds.
_CONTESTS = ((2.5, 1.5, 6), (1.0, 1.1, 4))
_UNIT_ROUNDS = 3
_UNIT_BYTES = 4 << 20  # where units are whole phrases, as in Japanese, fewer are tried
_UNIT_SHARE = 0.6  # of the room, before there are compositions
_LEAST_FIELD = 2000  # a small extension must still see many candidates to find the best
# A sequence must occur once in so many bytes for each ID, or it could never win one.
_BYTES_PER_USE = 100


def _required(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> list[Entry]:
    entries = special_entries(vocabulary, growth)
    if not vocabulary.versions:
        entries += [("byte", byte) for byte in range(128, 256)]
        entries += [("char", chr(byte)) for byte in range(128)]
    groups = digit_groups(growth.digits) if isinstance(growth.digits, int) else []
    known = set(vocabulary.token_bytes)
    return entries + [("piece", each) for each in groups[10:] if each.encode() not in known]


@dataclass(frozen=True)
class _Field:
    """What the contests for some room have in common."""

    fixed: list[bytes]
    characters: list[bytes]
    is_allowed: Callable[[bytes], bool]
    forbidden: bytes
    room: int
    min_count: int

    @property
    def width(self) -> int:
        return max(self.room, _LEAST_FIELD)

    def on_units(self, units: Evidence, texts: Sequence[bytes], size: int) -> Standings:
        """The top units, and the pieces that several have in common."""
        known = dict.fromkeys([*self.fixed, *self.characters])
        letters = [bytes([byte]) for byte in range(256)] + self.characters
        pieces = units.sequences(letters, self.forbidden, LONGEST_PIECE, floor=2)
        candidates = self.characters + self._new(texts, known, self.width)
        candidates += self._new(pieces, known, self.width)
        contest = Contest(units, self.fixed, candidates, max(self.min_count, 2))
        return contest.run(len(candidates), size, _UNIT_ROUNDS)

    def on_sample(self, sample: Evidence, standings: Standings) -> Standings:
        """The winners so far, and the sequences of them that recur."""
        total = len(self.fixed) + self.room
        floor = max(2, len(sample.data) // (_BYTES_PER_USE * total))
        for new, field, rounds in _CONTESTS:
            winners, others = standings
            known = dict.fromkeys([*self.fixed, *winners])
            rest = self._new(
                chain(self.characters, others), known, len(self.characters) + self.width // 2
            )
            found = sample.sequences(
                self.fixed + winners, self.forbidden, LONGEST_COMPOSITION, floor
            )
            entrants = winners + self._new(found, known, int(new * self.width))
            favourites = min(int(field * self.room), len(entrants))
            standings = Contest(sample, self.fixed, entrants + rest, self.min_count).run(
                favourites, self.room, rounds
            )
        return standings

    def _new(self, found: Iterable[bytes], known: dict[bytes, None], limit: int) -> list[bytes]:
        """The first that are allowed and not known, which they then become."""
        fresh = []
        for text in found:
            if text not in known and self.is_allowed(text):
                known[text] = None
                fresh.append(text)
                if len(fresh) == limit:
                    break
        return fresh


def _choose(task: Task) -> Learned:
    draft = Draft(task.vocabulary, task.required)
    if task.room:
        _fill(draft, task)
    return Learned(draft.entries(), None)


def _fill(draft: Draft, task: Task) -> None:
    """The sample decides. The counts fill any room that it leaves, or all if there is none."""
    vocabulary, counts, growth = task.vocabulary, task.counts, task.growth
    stages = growth.stages or vocabulary.stages
    fixed = [data for data in vocabulary.extended(task.required, stages).token_bytes if data]
    units, texts = _units(task)
    passages = [passage.encode() for passage in counts.sample.passages()]
    characters = {*counts.characters, *units.data.decode(errors="ignore")}
    known = set(fixed)
    field = _Field(
        fixed,
        [data for data in map(str.encode, sorted(characters)) if data not in known],
        shape_test(vocabulary, growth, stages),
        forbidden_characters(growth).encode(),
        task.room,
        growth.min_count,
    )
    if passages:
        size = sum(len(text.encode()) * count for text, count in counts.characters.items())
        sample = Evidence.of(passages, task.threads, scale=max(size / sum(map(len, passages)), 1))
        start = field.on_units(units, texts, int(task.room * _UNIT_SHARE))
        _take(draft, field.on_sample(sample, start))
    if room := task.room - len(draft.added):
        added = {text.encode(): None for text in draft.added}
        rest = [data for data in field.characters if data not in added]
        field = replace(field, fixed=[*fixed, *added], characters=rest, room=room)
        _take(draft, field.on_units(units, texts, room))


def _units(task: Task) -> tuple[Evidence, list[bytes]]:
    """The most frequent units as evidence, and their texts."""
    scheme = task.vocabulary.scheme
    ranking = top_units(task.counts.units, Vocabulary(task.vocabulary.profile), task.room)
    texts = [scheme.token_text(text, kind == "word").encode() for kind, text in ranking.entries]
    texts = texts[: bisect(list(accumulate(map(len, texts))), max(_UNIT_BYTES, 64 * task.room))]
    weights = as_weights(np.array(ranking.counts[: len(texts)], np.int64))
    return Evidence.of(texts, task.threads, weights), texts


def _take(draft: Draft, standings: Standings) -> None:
    """The next best stand in for any winner that would need too many parts."""
    wanted = len(draft.added) + len(standings.winners)
    draft.add(map(bytes.decode, standings.winners))
    others = map(bytes.decode, standings.others)
    while batch := list(islice(others, wanted - len(draft.added))):
        draft.add(batch)


LEARNER = Learner(_choose, _required, needs_sample=True, settle=settle)
