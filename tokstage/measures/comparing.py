"""Counts the IDs spent on the same text: by other tokenizers, or at other sizes."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Document, Dropped, Progress, Reader
from tokstage.corpus.sources import Corpus, Paths, Skipped, empty_corpus, names_of
from tokstage.counts.counting import CountSpec, count_documents
from tokstage.counts.sample import Sample
from tokstage.engine.codec import codec_for
from tokstage.errors import VocabularyError
from tokstage.files import StrPath
from tokstage.formats.hub import LibraryTokenizer, read_object, tokenizer_file
from tokstage.learn.learner import learn, learner_for, with_rules
from tokstage.option_keywords import ReadingKeywords, Texts
from tokstage.options import SHAPES, Growth, Reading, Resources
from tokstage.store.connection import is_database
from tokstage.store.loading import load_vocabulary
from tokstage.threads import batched, thread_count
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.unknown_characters import Losses
from tokstage.vocabulary import Vocabulary

_HELD = 2 << 20  # `tokenizers` takes a hundred times a text's size
_HELD_OUT = 10  # one passage in so many
_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_USUAL_GROWTH = 4000  # of an adopted vocabulary that has not grown yet
_LARGEST = 1 << 18


class Peer(NamedTuple):
    name: str
    vocab_size: int
    spend: Callable[[list[bytes]], tuple[int, int]]
    """How many IDs these texts take, and how many of them mean "unknown"."""
    losses: Losses
    """The characters for which it had no ID, where it tells."""


def own_peer(name: str, vocabulary: Vocabulary, threads: int) -> Peer:
    losses = Losses()
    encoder = codec_for(vocabulary, losses)

    def spend(texts: list[bytes]) -> tuple[int, int]:
        stream = encoder.encode(([text] for text in texts), threads=threads)
        ids = np.frombuffer(b"".join([block for block, _ in stream]), np.uint32)
        return len(ids), int(np.count_nonzero(ids == vocabulary.roles.unk))

    return Peer(name, len(vocabulary), spend, losses)


def peer_named(name: str, threads: int) -> Peer:
    """A store, a vocabulary file, a tokenizer.json or its folder; failing those, a model's name."""
    path = tokenizer_file(name, "compare")
    if _is_hugging_face(path):
        return _from_hugging_face(name, path)
    return own_peer(name, load_vocabulary(path), threads)


def _is_hugging_face(path: Path) -> bool:
    try:
        return not is_database(path) and isinstance(json.loads(path.read_bytes())["model"], dict)
    except (KeyError, RecursionError, TypeError, ValueError):
        return False


def _from_hugging_face(name: str, path: Path) -> Peer:
    """Text that spells a special is ordinary text, as it is for ours."""
    content = read_object(path)
    try:
        ids = LibraryTokenizer(content, "compare").ids_by_name()
        added = [each for each in content.get("added_tokens") or () if not each.get("special")]
        tokenizer = LibraryTokenizer(content | {"added_tokens": added}, "compare")
    except VocabularyError as error:
        raise type(error)(f"{path}: {error}") from error
    model = content["model"]
    unknown = ids.get(model.get("unk_token"), model.get("unk_id"))

    def spend(texts: list[bytes]) -> tuple[int, int]:
        rows = tokenizer.encode_batch(list(map(bytes.decode, texts)))
        return sum(map(len, rows)), sum(row.count(unknown) for row in rows)

    return Peer(name, len(ids), spend, Losses())


class Spending(NamedTuple):
    """What one tokenizer spends on some text."""

    tokenizer: str
    vocab_size: int
    ids: int
    unknown_ids: int
    bytes_per_id: float | None
    ids_per_word: float | None


class FolderSpending(NamedTuple):
    folder: str
    bytes: int
    words: int
    """As white space parts them."""
    spending: tuple[Spending, ...]


@dataclass(frozen=True)
class Comparison:
    total: FolderSpending
    folders: tuple[FolderSpending, ...]
    dropped: Dropped = field(default_factory=Dropped)
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    """One for each tokenizer that spends less by losing text."""


def compare(
    tokenizer: Tokenizer,
    corpus: Paths = None,
    *,
    others: StrPath | Iterable[StrPath] = (),
    texts: Texts | None = None,
    name: str = "tokstage",
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadingKeywords],
) -> Comparison:
    """Each of `others` is a store, a vocabulary file, a tokenizer.json or a model's name.

    A model's tokenizer.json is downloaded from Hugging Face. `name` stands for `tokenizer`.
    """
    found = find_corpus(corpus, Reading.from_keywords(options), texts)
    return compare_on(found, name, vocabulary_of(tokenizer), names_of(others), threads, progress)


def compare_on(
    found: Corpus,
    name: str,
    ours: Vocabulary,
    others: list[str],
    threads: int | None,
    progress: Progress | None,
) -> Comparison:
    threads = thread_count(threads)
    peers = [own_peer(name, ours, threads)]
    peers += [peer_named(other, threads) for other in others]
    reader = Reader(found, progress)
    tallies: dict[str, Counter[object]] = {}
    for folder, sources in found.by_top_folder().items():
        stretches = chain.from_iterable(map(_stretches, reader.documents(sources)))
        tallies[folder] = Counter()
        for batch in batched(stretches, len, _HELD):
            tallies[folder].update(_tally(batch, peers))
    total = _spending_in("all", sum(tallies.values(), Counter()), peers)
    if not total.bytes:
        raise empty_corpus(found, reader.dropped.reasons)
    folders = tuple(_spending_in(folder, tally, peers) for folder, tally in tallies.items())
    return Comparison(total, folders, reader.dropped, found.skipped, tuple(_losses(peers, total)))


def _losses(peers: Sequence[Peer], total: FolderSpending) -> Iterator[str]:
    for peer, spent in zip(peers, total.spending, strict=True):
        if unknown := spent.unknown_ids:
            yield f"{peer.name} loses text: it gives {unknown:,} unknown ID{_plural(unknown)}."
        elif lost := peer.losses.characters.total():
            yield f"{peer.name} loses text: it has no ID for {lost:,} character{_plural(lost)}."


def _plural(count: int) -> str:
    return "" if count == 1 else "s"


def _stretches(blocks: Document) -> Iterator[bytes]:
    """A long document comes in several stretches, each of which ends with a line if it can."""
    text = b""
    for block in blocks:
        text += block
        while len(text) > 2 * _HELD:
            line_end = text.rfind(b"\n", 0, _HELD) + 1
            cut = line_end or len(text[:_HELD].decode(errors="ignore").encode())
            yield text[:cut]
            text = text[cut:]
    yield text


def _tally(texts: list[bytes], peers: Sequence[Peer]) -> dict[object, int]:
    tally: dict[object, int] = {"bytes": sum(map(len, texts))}
    tally["words"] = sum(len(text.split()) for text in texts)
    for number, peer in enumerate(peers):
        tally[number, "ids"], tally[number, "unknown"] = peer.spend(texts)
    return tally


def _spending_in(folder: str, tally: Counter[object], peers: Sequence[Peer]) -> FolderSpending:
    size, words, spending = tally["bytes"], tally["words"], []
    for number, peer in enumerate(peers):
        ids, unknown = tally[number, "ids"], tally[number, "unknown"]
        ratios = size / ids if ids else None, ids / words if words else None
        spending.append(Spending(peer.name, peer.vocab_size, ids, unknown, *ratios))
    return FolderSpending(folder, size, words, tuple(spending))


class SizePoint(NamedTuple):
    vocab_size: int
    bytes_per_id: float


def size_curve(
    vocabulary: Vocabulary, rules: dict[str, Any], sample: Sample, threads: int
) -> Iterator[SizePoint]:
    """Learns vocabularies from the sample, and measures each on a held-out part of it.

    They have its profile, stages and shapes, and lie around its size, as far as the text fills it.
    """
    passages = [text.encode() for text in dict.fromkeys(sample.stratum(sample.size).passages)]
    if len(passages) < _HELD_OUT:
        return
    held_out = passages[::_HELD_OUT]
    del passages[::_HELD_OUT]
    base = vocabulary.prefix(0) if vocabulary.profile.can_be_built else vocabulary.at(1)
    learned = len(vocabulary) - len(base)
    stages = vocabulary.stages if learned else None
    growth = Growth(
        vocab_size=len(vocabulary), stages=stages, byte_fallback="byte" in vocabulary.kinds
    )
    growth = with_rules(base, growth, {name: rules[name] for name in SHAPES if name in rules})
    learner = learner_for(base, growth)
    spec = CountSpec(
        base.scheme,
        sampled=learner.needs_sample,
        sample_size=sample.size,
        tells_documents_apart=learner.tells_documents_apart,
        cuts_secrets=not growth.allow_secrets,
    )
    counts = count_documents(([text] for text in passages), spec, Resources(threads))
    least = len(learner.required(base, counts, growth))

    def point(grown: Vocabulary) -> SizePoint:
        ids, _ = own_peer("", grown, threads).spend(held_out)
        return SizePoint(len(grown), sum(map(len, held_out)) / max(ids, 1))

    if len(base):
        yield point(base)
    for size in (round((learned or _USUAL_GROWTH) * factor) for factor in _FACTORS):
        if least < size <= _LARGEST:
            sized = replace(growth, vocab_size=len(base) + size)
            entries = learn(base, counts, sized, threads).entries
            if entries:
                yield point(base.extended(entries, growth.stages or base.stages))
            if len(entries) < size:
                return
