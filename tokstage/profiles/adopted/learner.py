"""Plans as many merges as there is room for, and then lets phrases take the weaker ones' IDs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tokstage.counts.counts import Counts, Tally
from tokstage.counts.sample import strata_of, with_answers_once
from tokstage.errors import OptionError
from tokstage.learn.learner import Learned, Learner, Task, special_entries
from tokstage.learn.pruning import Array
from tokstage.learn.ranking import top_units
from tokstage.learn.steering import Kept, denial_test, unfit_token, with_denied_parted
from tokstage.options import Growth
from tokstage.profiles.adopted.answers import (
    LEAST_RECORDS,
    choose_phrases,
    overlap_a_start,
    without_values,
)
from tokstage.profiles.adopted.codec import AdoptedEncoder, as_strs
from tokstage.profiles.adopted.merges import (
    Floor,
    Merge,
    Merger,
    StreamMaker,
    TokenStream,
    WeightedStream,
    merges_in,
    parts_of,
    splitter,
)
from tokstage.profiles.adopted.original import stage_2_kind
from tokstage.profiles.adopted.phrases import (
    MOST_PRE_TOKENS,
    PhraseScorer,
    candidates_in,
    short_runs_in,
    texts_of,
    worth_to_a_model,
)
from tokstage.profiles.adopted.vocabulary import (
    AdoptedVocabulary,
    as_adopted,
    bytes_of,
    can_be_phrase,
    is_long_phrase,
)
from tokstage.text.secrets import PART_OF_AN_ADDRESS
from tokstage.text.splitting import unicode_classes
from tokstage.threads import batched
from tokstage.vocabulary import LONGEST_TOKEN, Entry, Kind, Vocabulary

_KEPT_AT_ONCE = 8 << 20
_WEIGHT_STEPS = 16
_HEAVIEST = 1 << 24
_LONGEST_LEARNED = 64  # bytes
_CROSSES_WORDS = re.compile(rb"\S\s* ")


class NewMerges:
    """The merges that a version will add, and which merges and phrases it may take."""

    def __init__(
        self,
        vocabulary: AdoptedVocabulary,
        is_barred: Callable[[bytes], bool],
        for_answers: bool = False,
    ) -> None:
        self._original, self._is_barred, self._for_answers = (
            vocabulary.original,
            is_barred,
            for_answers,
        )
        self._written, self._names = vocabulary.written.copy(), set(vocabulary.names)
        self.entries: list[Entry] = []

    def take_merge(self, key: int) -> bool:
        """Gives it the next ID, if it may have one."""
        parts = parts_of(key, self._original)
        data = bytes_of(parts, self._written)
        is_phrase = not self._original.pipeline.is_byte_level and _CROSSES_WORDS.search(data)
        kind: Kind = "composition" if is_phrase else stage_2_kind(data)
        if is_taken := self.allows(kind, data):
            self.entries.append((kind, parts))
            self._written.append(data)
            self._names.add(self._original.name_of(data))
        return is_taken

    def allows(self, kind: Kind, data: bytes) -> bool:
        if self._original.name_of(data) in self._names or len(data) > LONGEST_TOKEN:
            return False
        is_fit = can_be_phrase(data) and (self._for_answers or not is_long_phrase(data.decode()))
        return (is_fit or kind != "composition") and not self._is_barred(data)


def _barring(growth: Growth) -> Callable[[bytes], bool]:
    """For what is learned, and not forced."""
    is_denied = denial_test(growth)

    def is_barred(data: bytes) -> bool:
        text = data.decode(errors="ignore")
        is_long = len(data) > _LONGEST_LEARNED or len(text.split()) > MOST_PRE_TOKENS
        return bool(
            (is_long and not growth.answers)
            or (is_denied and is_denied(text))
            or (not growth.allow_secrets and PART_OF_AN_ADDRESS.search(text))
        )

    return is_barred


def _with_stages(vocabulary: Vocabulary, growth: Growth, remembered: dict[str, Any]) -> Growth:
    """The first extension that learns anything has three, if it can. Later ones follow it."""
    adopted = as_adopted(vocabulary)
    obstacle = adopted.original.why_no_phrases
    if obstacle and (growth.stages == 3 or growth.answers):
        way_out = "Leave --answers out" if growth.answers else "Pass --stages 2"
        raise OptionError(f"This tokenizer can have no phrases: {obstacle}. {way_out}.")
    if growth.answers:
        return replace(growth, stages=3)
    is_first = all(kind == "special" for kind in adopted.kinds[adopted.own_start :])
    if is_first and not (growth.stages or obstacle) and (growth.has_size or growth.tokens):
        return replace(growth, stages=3)
    return growth


def _required(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> list[Entry]:
    old, stages = as_adopted(vocabulary), growth.stages or vocabulary.stages
    specials, pipeline = special_entries(old, growth), old.original.pipeline
    for text in (str(text) for _, text in specials):
        is_word = pipeline.is_byte_level and text.isascii() and len(splitter(pipeline)(text)) == 1
        if is_word or text in old.names:
            raise OptionError(
                f"--special {text!r} could not be told from ordinary text under this tokenizer. "
                "Write it like <|name|>."
            )
    if not growth.tokens:
        return specials
    return specials + _forced(old.extended(specials, stages), growth.tokens)


def _forced(base: AdoptedVocabulary, texts: Sequence[str]) -> list[Entry]:
    """A word comes with the merges that lead up to it, alone and as it stands after a space."""
    maker = StreamMaker(base, base.stages == 3, threads=1, joins_digits=True)
    spaced = [" " + text for text in texts if unicode_classes()[ord(text[0])] == "W"]
    spaced = [text for text in spaced if base.stages == 3 or len(maker.split(text)) == 1]
    texts = list(dict.fromkeys([*texts, *spaced]))
    texts = [t for t in texts if t not in base.retired_texts and len(maker.encode(t)) != 1]
    if not texts:
        return []
    phrases = [text for text in texts if len(maker.split(text)) > 1]
    added = NewMerges(base, lambda data: False)
    if words := [text for text in texts if text not in phrases]:
        stream = maker.stream(words, [0] * len(words))
        evidence = WeightedStream(stream, np.ones(1, np.int64), Floor(places=1))
        list(Merger(evidence, len(base)).merges(added.take_merge))
    phrases = [text for text in phrases if added.allows("composition", text.encode())]
    entries = _with_phrases(base, added.entries, phrases if base.stages == 3 else [])
    encode = StreamMaker(base.extended(entries, base.stages), False, threads=1).encode
    if failed := [text for text in texts if len(encode(text)) != 1]:
        if base.stages == 2 and len(maker.split(failed[0])) > 1:
            way_out = "Part it" if base.original.why_no_phrases else "Pass --stages 3, or part it"
            raise unfit_token(failed[0], "is more than a word to this tokenizer", way_out)
        raise unfit_token(failed[0], "is nothing that this tokenizer's merges can reach", "Part it")
    return entries


def _with_phrases(base: AdoptedVocabulary, merges: list[Entry], texts: list[str]) -> list[Entry]:
    """A phrase's recipe is how Stage 2 encodes it."""
    if not texts:
        return merges
    lower = base.extended(merges, base.stages)
    encode = AdoptedEncoder(lower).library.encode

    def in_stage_2(id: int) -> tuple[int, ...]:
        return lower.recipe(id) if lower.kinds[id] == "composition" else (id,)

    return merges + [("composition", sum(map(in_stage_2, encode(text)), ())) for text in texts]


def _choose(task: Task) -> Learned:
    growth = task.growth
    base = as_adopted(task.vocabulary).extended(
        task.required, growth.stages or task.vocabulary.stages
    )
    obstacle = base.original.why_no_phrases
    notes = (f"It learns no phrases: {obstacle}.",) if obstacle and not growth.stages else ()
    if not task.room:
        return Learned(task.required, None)
    maker = StreamMaker(base, base.stages == 3, task.threads, joins_lines=growth.answers)
    if not (evidence := _evidence(task, maker)):
        return Learned(task.required, None)
    added = NewMerges(base, _barring(growth), growth.answers)
    if growth.answers:
        evidence = without_values(evidence, maker)
        if base.original.pipeline.is_byte_level:
            return _for_answers(task, evidence, maker, added)
        notes = (
            "Under this tokenizer each merge on the way to a phrase takes an ID, and no phrase "
            "holds a character that it spells in bytes, as it may a line feed.",
        )
    barred_merges, barred_phrases = _in_kept(task.keep, maker)
    found = Merger(evidence, len(base)).merges(
        lambda key: key not in barred_merges and added.take_merge(key)
    )
    merges = list(islice(found, task.room))
    del found
    if base.stages == 2 or not evidence.stream.pre_tokens.any():
        return Learned(task.required + added.entries, None, notes)
    taken, phrases = _prune_phrases(evidence, maker, added, merges, barred_phrases, task)
    return Learned(task.required + _with_phrases(base, added.entries[:taken], phrases), None)


def _for_answers(
    task: Task, evidence: WeightedStream, maker: StreamMaker, added: NewMerges
) -> Learned:
    texts, note = choose_phrases(
        evidence,
        maker,
        task.room,
        lambda text: added.allows("composition", text.encode()),
        _kept_streams(task.keep, maker),
    )
    return Learned(task.required + _with_phrases(maker.vocabulary, [], texts), None, (note,))


def _prune_phrases(
    evidence: WeightedStream,
    maker: StreamMaker,
    added: NewMerges,
    merges: list[Merge],
    barred: Array,
    task: Task,
) -> tuple[int, list[str]]:
    stream, weights, _ = evidence
    base, room = maker.vocabulary, task.room
    existing = set(base.phrases)
    candidates = candidates_in(stream, weights, room + len(existing))
    texts = np.array(texts_of(stream, candidates, maker.texts.__getitem__), object)
    is_fixed = np.array([text in existing for text in texts], bool)
    is_allowed = np.array([added.allows("composition", text.encode()) for text in texts], bool)
    is_allowed &= ~overlap_a_start(texts, existing.intersection(map(base.text, base.answer_ids)))
    entering = is_fixed | (is_allowed & ~np.isin(candidates.hashes, barred))
    candidates, texts = candidates.only(entering), texts[entering]
    scorer = PhraseScorer(evidence, short_runs_in(stream), candidates, is_fixed[entering], merges)
    if task.frequencies:
        scorer.worth = worth_to_a_model(stream, candidates, task.frequencies(list(texts)))
    taken, winners = scorer.prune(room)
    return taken, list(dict.fromkeys(texts[winners]))


def _evidence(task: Task, maker: StreamMaker) -> WeightedStream | None:
    """The sample and any table of counts; with neither, the stored counts."""
    growth, counts = task.growth, task.counts
    passages: list[str] = []
    documents: list[int] = []
    scales: list[float] = []
    strata = strata_of(counts.samples)
    for stratum in map(with_answers_once, strata) if growth.answers else strata:
        _, numbers = np.unique(stratum.documents, return_inverse=True)
        passages += with_denied_parted(stratum.passages, growth)
        documents += (numbers + len(scales)).tolist()
        scales += [stratum.scale] * (numbers.max(initial=-1) + 1)
    listed = _units(counts.listed if passages else counts.units, task)
    for text, count in listed:
        passages.append(text)
        documents.append(len(scales))
        scales.append(count)
    if not passages:
        return None
    unit = max(min(scales), max(scales) * _WEIGHT_STEPS / _HEAVIEST)
    unit /= 1 if min(scales) == max(scales) else _WEIGHT_STEPS
    weights = np.maximum(np.round(np.array(scales) / unit), 1).astype(np.int64)
    records = max(growth.min_documents or 1, LEAST_RECORDS if growth.answers else 1)
    floor = Floor(1 if listed else 2, max(growth.min_count, 2) / unit, records)
    stream = maker.stream(passages, documents)
    if listed:  # a unit is no evidence of a phrase
        is_text = stream.documents[stream.starts] < len(scales) - len(listed)
        stream = stream._replace(pre_tokens=np.where(is_text, stream.pre_tokens, 0))
    return WeightedStream(stream, weights, floor)


def _units(tally: Tally, task: Task) -> list[tuple[str, int]]:
    ranking = top_units(tally, task.vocabulary.prefix(0), task.room, denial_test(task.growth))
    token_text = task.vocabulary.scheme.token_text
    texts = (token_text(str(text), kind == "word") for kind, text in ranking.entries)
    return list(zip(texts, ranking.counts, strict=True))


def _in_kept(keep: Kept | None, maker: StreamMaker) -> tuple[set[int], Array]:
    """The keys of the merges and the hashes of the phrases that would change the kept text."""
    merges, phrases = np.zeros(0, np.int64), np.zeros(0, np.uint64)
    for stream in _kept_streams(keep, maker):
        _, keys = merges_in(stream)
        merges = np.union1d(merges, keys)
        phrases = np.unique(np.concatenate([phrases, *(r.hashes for r in short_runs_in(stream))]))
    return set(merges.tolist()), phrases


def _kept_streams(keep: Kept | None, maker: StreamMaker) -> Iterator[TokenStream]:
    kept = _kept_passages(keep, maker.vocabulary) if keep else ()
    return (maker.stream(some, [0] * len(some)) for some in batched(kept, len, _KEPT_AT_ONCE))


def _kept_passages(keep: Kept, vocabulary: AdoptedVocabulary) -> Iterator[str]:
    encoder = AdoptedEncoder(vocabulary)
    prefixes = [""] if vocabulary.original.pipeline.prefix == "never" else ["", " "]
    for blocks in keep.documents():
        for context, text in encoder.pieces(as_strs(blocks)):
            yield from (prefix + context + text for prefix in ([""] if context else prefixes))


def _weighs_costs(vocabulary: Vocabulary, growth: Growth) -> bool:
    """Under SentencePiece a phrase is a merge, and those of answers have rules of their own."""
    is_byte_level = as_adopted(vocabulary).original.pipeline.is_byte_level
    return is_byte_level and (growth.stages or vocabulary.stages) == 3 and not growth.answers


LEARNER = Learner(
    _choose,
    _required,
    needs_sample=True,
    with_shapes=_with_stages,
    tells_documents_apart=True,
    learns_characters=False,
    weighs_costs=_weighs_costs,
)
