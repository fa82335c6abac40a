"""The learner's fixed passes: one contest on the counted units, then two on a sample of text."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, compress, filterfalse, islice

import numpy as np

from tokstage.counts.counts import Counts, Tally
from tokstage.counts.sample import Stratum, strata_of
from tokstage.learn.growing import Learned, Learner, Task
from tokstage.learn.literal.contest import Standings, StringContest
from tokstage.learn.literal.evidence import Body, Evidence
from tokstage.learn.literal.recipes import Draft
from tokstage.learn.literal.shapes import (
    digit_groups,
    forbidden_characters,
    kind_of,
    shape_test,
    with_shapes,
)
from tokstage.learn.pieces import LONGEST_PIECE, top_units
from tokstage.learn.sequences import as_weights
from tokstage.learn.stage1 import special_entries
from tokstage.learn.steering import (
    EntryTest,
    Test,
    denial_test,
    either,
    unfit_token,
    with_denied_parted,
)
from tokstage.options import Growth
from tokstage.text.literal import LONGEST_TOKEN
from tokstage.vocabulary import LONGEST_COMPOSITION, RESERVED, Entry, Vocabulary

# For each contest on the sample: its new candidates and its first field, both for each ID of the
# room, and its rounds.
_CONTESTS = ((2.5, 1.5, 6), (1.0, 1.1, 4))
_UNIT_ROUNDS = 3
_UNIT_BYTES = 4 << 20  # where units are whole phrases, as in Japanese, fewer are tried
_UNIT_SHARE = 0.6  # of the room, before there are compositions
_LEAST_FIELD = 2000  # a small extension must still see many candidates to find the best
# A sequence must occur once in so many bytes for each ID, or it could never win one.
_BYTES_PER_USE = 100
_LEADERS = 0.9  # of the winners
_MOST_STRINGS = 2_000_000  # in one contest; the C engine's tree holds not many more
_WORD = re.compile(r" ?[^\W\d_]{2,}")


def _required(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> list[Entry]:
    return _first_draft(vocabulary, growth).entries()


def _first_draft(vocabulary: Vocabulary, growth: Growth) -> Draft:
    entries = special_entries(vocabulary, growth)
    if not vocabulary.versions:
        entries += [("byte", byte) for byte in range(128, 256)]
        entries += [("char", chr(byte)) for byte in range(128)]
    groups = digit_groups(growth.digits)[10:] if isinstance(growth.digits, int) else []
    draft = Draft(vocabulary, entries)
    draft.add(filterfalse(denial_test(growth) or (lambda _: False), groups))
    for text in filterfalse(draft.has, growth.tokens):
        if len(text.encode()) > LONGEST_TOKEN:
            raise unfit_token(text, f"is over {LONGEST_TOKEN} bytes", "Part it")
        if text in (*RESERVED, *vocabulary.special_ids, *growth.specials):
            raise unfit_token(text, "is a special", "Choose another text")
        if kind_of(text) == "composition" and (growth.stages or vocabulary.stages) == 2:
            raise unfit_token(text, "is more than a word or a piece", "Pass --stages 3")
        draft.force(text)
    return draft


@dataclass(frozen=True)
class _Field:
    """What the contests for some room have in common."""

    fixed: list[bytes]
    characters: list[bytes]
    is_allowed: Callable[[bytes], bool]
    forbidden: bytes
    room: int
    min_count: int
    min_documents: int
    kept: Callable[[list[bytes]], list[bytes]]
    """Leaves out what would change the corpus that is to be kept."""

    @property
    def width(self) -> int:
        return max(self.room, _LEAST_FIELD)

    def on_units(self, units: Evidence, texts: Sequence[bytes], size: int) -> Standings:
        """The top units, and the pieces that several have in common."""
        known = dict.fromkeys([*self.fixed, *self.characters])
        letters = [bytes([byte]) for byte in range(256)] + self.characters
        pieces = units.sequences(letters, self.forbidden, LONGEST_PIECE, floor=2)
        candidates = self.characters + self._new(texts, known, self.width)
        candidates = self.kept(candidates + self._new(pieces, known, self.width))
        contest = StringContest(units, self.fixed, candidates, max(self.min_count, 2))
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
            entrants = winners + self.kept(self._new(found, known, int(new * self.width)))
            favourites = min(int(field * self.room), len(entrants))
            least = self.min_count, self.min_documents
            contest = StringContest(sample, self.fixed, entrants + rest, *least)
            standings = contest.run(favourites, self.room, rounds)
            del contest  # it holds four bytes for each of the sample's
        return standings

    def _new(self, found: Iterable[bytes], known: dict[bytes, None], limit: int) -> list[bytes]:
        """The first that are allowed and not known, which they then become."""
        fresh: list[bytes] = []
        limit = min(limit, _MOST_STRINGS - len(known))
        for text in found:
            if len(fresh) >= limit:
                break
            if text not in known and self.is_allowed(text):
                known[text] = None
                fresh.append(text)
        return fresh


def _choose(task: Task) -> Learned:
    draft = _first_draft(task.vocabulary, task.growth)
    if task.room:
        _fill(draft, task)
    return Learned(draft.entries(), None)


def _fill(draft: Draft, task: Task) -> None:
    """The sample decides. The counts fill any room that it leaves, or all if there is none."""
    vocabulary, counts, growth = task.vocabulary, task.counts, task.growth
    stages, is_denied = growth.stages or vocabulary.stages, _denial_test(task)
    base = vocabulary.extended(task.required, stages)
    fixed = list(filter(None, base.for_encoding().token_bytes))
    top = _units(counts.units, task, is_denied)
    units, forced = Evidence.of([top], task.threads), len(draft.added)
    seen = sorted({*counts.characters, *units.data.decode(errors="ignore")})
    known, is_allowed = set(fixed), shape_test(vocabulary, growth, stages, is_denied)
    field = _Field(
        fixed,
        [data for data in map(str.encode, seen) if data not in known and is_allowed(data)],
        is_allowed,
        forbidden_characters(growth).encode(),
        task.room,
        growth.min_count,
        growth.min_documents or 1,
        partial(_kept, task.keep, base),
    )
    if bodies := [_body(stratum, growth) for stratum in strata_of(counts.samples)]:
        if counts.listed:
            listed = _units(counts.listed, task, is_denied)
            bodies.append(listed._replace(documents=[0] * len(listed.passages)))
        start = field.on_units(units, top.passages, int(task.room * _UNIT_SHARE))
        _take(draft, field, field.on_sample(Evidence.of(bodies, task.threads), start))
    added = {text.encode(): None for text in draft.added[forced:]}
    if len(added) < task.room and field.min_documents == 1:  # counts tell no documents apart
        rest = [data for data in field.characters if data not in added]
        field = replace(field, fixed=[*fixed, *added], characters=rest, room=task.room - len(added))
        _take(draft, field, field.on_units(units, top.passages, field.room))


def _kept(keep: EntryTest | None, base: Vocabulary, texts: list[bytes]) -> list[bytes]:
    if not keep:
        return texts
    return list(compress(texts, keep(base, [("piece", text.decode()) for text in texts])))


def _denial_test(task: Task) -> Test | None:
    """Also denies what holds a character that can get no ID."""
    growth, is_denied = task.growth, denial_test(task.growth)
    rare = {
        text
        for text, count in task.counts.characters.items()
        if count < growth.min_count or (is_denied and is_denied(text))
    }
    rare -= {*map(chr, range(128)), *task.vocabulary.char_ids, *"".join(growth.tokens)}
    return either(is_denied, lambda text: not rare.isdisjoint(text)) if rare else is_denied


def _body(stratum: Stratum, growth: Growth) -> Body:
    return Body(
        list(map(str.encode, with_denied_parted(stratum.passages, growth))),
        stratum.scale,
        documents=stratum.documents if (growth.min_documents or 1) > 1 else None,
    )


def _units(tally: Tally, task: Task, is_denied: Test | None) -> Body:
    """The most frequent ones."""
    scheme = task.vocabulary.scheme
    ranking = top_units(tally, Vocabulary(task.vocabulary.profile), task.room, is_denied)
    texts = [
        scheme.token_text(str(text), kind == "word").encode() for kind, text in ranking.entries
    ]
    texts = texts[: bisect(list(accumulate(map(len, texts))), max(_UNIT_BYTES, 64 * task.room))]
    return Body(texts, weights=as_weights(np.array(ranking.counts[: len(texts)], np.int64)))


def _take(draft: Draft, field: _Field, standings: Standings) -> None:
    """A phrase can win so clearly that its words lose, and then nothing spells it. If it is among
    the leaders, they get the IDs of the last winners. Otherwise the next best stands in for it."""
    winners, size = list(map(bytes.decode, standings.winners)), len(draft.added) + field.room
    leaders = winners[: max(int(len(winners) * _LEADERS), 1)]
    unspelled = draft.add(leaders)
    words = dict.fromkeys(map(str.encode, _WORD.findall("\n".join(unspelled))))
    usable = set(map(bytes.decode, field.kept(list(filter(field.is_allowed, words)))))
    for text in unspelled:
        for word in sorted(filter(usable.__contains__, _WORD.findall(text)), key=len, reverse=True):
            if size - len(draft.added) < 2 or not draft.add([word, text]):
                break
    wanted = min(size, max(size - field.room + len(winners), len(draft.added)))
    rest = chain(winners[len(leaders) :], map(bytes.decode, standings.others))
    while batch := list(islice(rest, wanted - len(draft.added))):
        draft.add(batch)


LEARNER = Learner(_choose, _required, needs_sample=True, with_shapes=with_shapes)
