"""Plans as many merges as there is room for, and then lets phrases take the weaker ones' IDs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tokstage.counts.counts import Counts, Tally
from tokstage.counts.sample import strata_of
from tokstage.engine.borrowed import BorrowedEncoder, as_strs
from tokstage.errors import OptionError
from tokstage.learn.adopted.draft import Draft
from tokstage.learn.adopted.evidence import Reader, Stream, joined_pairs, splitter
from tokstage.learn.adopted.merges import Floor, Merge, Merger
from tokstage.learn.adopted.phrases import PhraseContest, candidates_in, runs_in, texts_of
from tokstage.learn.growing import Learned, Learner, Task
from tokstage.learn.pieces import top_units
from tokstage.learn.sequences import Array
from tokstage.learn.stage1 import special_entries
from tokstage.learn.steering import Kept, denial_test, either, unfit_token, with_denied_parted
from tokstage.options import Growth
from tokstage.text.profile import EXACT
from tokstage.text.secrets import PART_OF_AN_ADDRESS
from tokstage.vocabulary import Entry, Vocabulary
from tokstage.vocabulary.adopted import AdoptedVocabulary, as_adopted

_KEPT_AT_ONCE = 8 << 20
_WEIGHT_STEPS = 16
_HEAVIEST = 1 << 24


def _with_stages(vocabulary: Vocabulary, growth: Growth, remembered: dict[str, Any]) -> Growth:
    """The first extension that learns anything has three, if it can. Later ones follow it."""
    adopted = as_adopted(vocabulary)
    obstacle = adopted.original.why_no_phrases
    if growth.stages == 3 and obstacle:
        raise OptionError(f"This tokenizer can have no phrases: {obstacle}. Pass --stages 2.")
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
    """A word comes with the merges that lead up to it."""
    reader = Reader(base, base.stages == 3, threads=1)
    if not (texts := [text for text in dict.fromkeys(texts) if len(reader.encode(text)) != 1]):
        return []
    if numbers := list(filter(reader.is_barred, texts)):
        raise unfit_token(numbers[0], "holds a digit", "Leave it out: numbers split as they did")
    phrases = [text for text in texts if len(reader.split(text)) > 1]
    draft = Draft(base, None, forced=True)
    if words := [text for text in texts if text not in phrases]:
        stream = reader.stream(words, [0] * len(words))
        list(Merger(stream, np.ones(1, np.int64), len(base), Floor(1)).merges(draft.take_merge))
    phrases = [text for text in phrases if draft.allows("composition", text.encode())]
    entries = _with_phrases(base, draft.entries, phrases if base.stages == 3 else [])
    encode = Reader(base.extended(entries, base.stages), False, threads=1).encode
    if failed := [text for text in texts if len(encode(text)) != 1]:
        fault = "is more than a word" if base.stages == 2 else "is no word or phrase"
        raise unfit_token(failed[0], f"{fault} that this tokenizer's merges can reach", "Part it")
    return entries


def _with_phrases(base: AdoptedVocabulary, merges: list[Entry], texts: list[str]) -> list[Entry]:
    """A phrase's recipe is how Stage 2 encodes it."""
    if not texts:
        return merges
    lower = base.extended(merges, base.stages)
    encode = BorrowedEncoder(lower, lambda lost: None).library.encode

    def parts_of(id: int) -> tuple[int, ...]:
        return lower.recipe(id) if lower.kinds[id] == "composition" else (id,)

    return merges + [("composition", sum(map(parts_of, encode(text)), ())) for text in texts]


class _Evidence(NamedTuple):
    stream: Stream
    weights: Array
    """For each document, in whole numbers."""
    floor: Floor


def _choose(task: Task) -> Learned:
    growth = task.growth
    base = as_adopted(task.vocabulary).extended(
        task.required, growth.stages or task.vocabulary.stages
    )
    obstacle = base.original.why_no_phrases
    notes = (f"It learns no phrases: {obstacle}.",) if obstacle and not growth.stages else ()
    if not task.room:
        return Learned(task.required, None)
    reader = Reader(base, base.stages == 3, task.threads)
    if not (evidence := _evidence(task, reader)):
        return Learned(task.required, None)
    stream, weights, floor = evidence
    barred_pairs, barred_phrases = _in_kept(task.keep, reader)

    is_denied = denial_test(growth)
    if not growth.allow_secrets:
        is_denied = either(is_denied, lambda text: bool(PART_OF_AN_ADDRESS.search(text)))
    draft = Draft(base, is_denied, forced=False)
    found = Merger(stream, weights, len(base), floor).merges(
        lambda pair: pair[0] << 32 | pair[1] not in barred_pairs and draft.take_merge(pair)
    )
    merges = list(islice(found, task.room))
    del found
    if base.stages == 2 or not stream.pre_tokens.any():
        return Learned(task.required + draft.entries, None, notes)
    taken, phrases = _contest(evidence, reader, draft, merges, barred_phrases, task.room)
    return Learned(task.required + _with_phrases(base, draft.entries[:taken], phrases), None)


def _contest(
    evidence: _Evidence, reader: Reader, draft: Draft, merges: list[Merge], barred: Array, room: int
) -> tuple[int, list[str]]:
    stream, weights, floor = evidence
    base = reader.vocabulary
    existing = set(base.phrases)
    candidates = candidates_in(stream, weights, room + len(existing))
    texts = np.array(texts_of(stream, candidates, reader.texts.__getitem__), object)
    is_fixed = np.array([text in existing for text in texts], bool)
    is_allowed = np.array([draft.allows("composition", text.encode()) for text in texts], bool)
    entering = is_fixed | (is_allowed & ~np.isin(candidates.hashes, barred))
    contest = PhraseContest(stream, weights, candidates.only(entering), floor)
    taken, winners = contest.run(is_fixed[entering], merges, room)
    return taken, list(dict.fromkeys(texts[entering][winners]))


def _evidence(task: Task, reader: Reader) -> _Evidence | None:
    """The sample and any table of counts; with neither, the stored counts."""
    growth, counts = task.growth, task.counts
    passages: list[str] = []
    documents: list[int] = []
    scales: list[float] = []
    for stratum in strata_of(counts.samples):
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
    floor = Floor(1 if listed else 2, max(growth.min_count, 2) / unit, growth.min_documents or 1)
    stream = reader.stream(passages, documents)
    if listed:  # a unit is no evidence of a phrase
        is_text = stream.documents[stream.starts] < len(scales) - len(listed)
        stream = stream._replace(pre_tokens=np.where(is_text, stream.pre_tokens, 0))
    return _Evidence(stream, weights, floor)


def _units(tally: Tally, task: Task) -> list[tuple[str, int]]:
    ranking = top_units(tally, Vocabulary(EXACT), task.room, denial_test(task.growth))
    token_text = task.vocabulary.scheme.token_text
    texts = (token_text(str(text), kind == "word") for kind, text in ranking.entries)
    return list(zip(texts, ranking.counts, strict=True))


def _in_kept(keep: Kept | None, reader: Reader) -> tuple[set[int], Array]:
    """The pairs and the hashes of the phrases that would change the kept text."""
    pairs, phrases = np.zeros(0, np.int64), np.zeros(0, np.uint64)
    for passages in _kept_passages(keep, reader.vocabulary) if keep else ():
        stream = reader.stream(passages, [0] * len(passages))
        pairs = np.union1d(pairs, joined_pairs(stream)[1])
        phrases = np.unique(np.concatenate([phrases, *(h for _, h in runs_in(stream.pre_tokens))]))
    return set(pairs.tolist()), phrases


def _kept_passages(keep: Kept, vocabulary: AdoptedVocabulary) -> Iterator[list[str]]:
    encoder, held = BorrowedEncoder(vocabulary, lambda lost: None), 0
    prefixes = [""] if vocabulary.original.pipeline.prefix == "never" else ["", " "]
    batch: list[str] = []
    for blocks in keep.documents():
        for context, text in encoder.pieces(as_strs(blocks)):
            batch += (prefix + context + text for prefix in ([""] if context else prefixes))
            if (held := held + len(text) + 64) >= _KEPT_AT_ONCE:
                yield batch
                batch, held = [], 0
    yield [*batch, ""]


LEARNER = Learner(
    _choose, _required, needs_sample=True, with_shapes=_with_stages, tells_documents_apart=True
)
