"""Counts the IDs that several tokenizers spend on the same text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Unpack

from tokstage.corpus.documents import Document
from tokstage.corpus.reader import Dropped, Progress, Reader
from tokstage.corpus.sources import Paths, Skipped, empty_corpus, find_corpus, names_of
from tokstage.declaring import take_all
from tokstage.files import StrPath
from tokstage.keywords import ReadingKeywords, Texts
from tokstage.measures.rivals import Rival, own_rival, rival_named
from tokstage.options import Reading
from tokstage.threads import thread_count
from tokstage.tokenizer import Tokenizer, vocabulary_of

_HELD = 2 << 20  # `tokenizers` takes a hundred times a text's size


class Spending(NamedTuple):
    """What one tokenizer spends on some text."""

    tokenizer: str
    vocab_size: int
    ids: int
    unknown_ids: int
    bytes_per_id: float | None
    ids_per_word: float | None


class Part(NamedTuple):
    folder: str
    bytes: int
    words: int
    """As white space parts them."""
    spending: tuple[Spending, ...]


@dataclass(frozen=True)
class Comparison:
    total: Part
    folders: tuple[Part, ...]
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
    reading, threads = take_all(Reading, options), thread_count(threads)
    found = find_corpus(corpus, reading, texts)
    rivals = [own_rival(name, vocabulary_of(tokenizer), threads)]
    rivals += [rival_named(other, threads) for other in names_of(others)]
    reader = Reader(reading, progress, found.size)
    tallies: defaultdict[str, Counter[object]] = defaultdict(Counter)
    for folder, sources in found.by_top_folder().items():
        for batch in _batches(reader.documents(sources)):
            tallies[folder].update(_tally(batch, rivals))
    total = _part("all", sum(tallies.values(), Counter()), rivals)
    if not total.bytes:
        raise empty_corpus(found, reader.dropped.reasons)
    folders = tuple(_part(folder, tally, rivals) for folder, tally in tallies.items())
    return Comparison(total, folders, reader.dropped, found.skipped, tuple(_losses(rivals, total)))


def _losses(rivals: Sequence[Rival], total: Part) -> Iterator[str]:
    for rival, spent in zip(rivals, total.spending, strict=True):
        if unknown := spent.unknown_ids:
            yield f"{rival.name} loses text: it gives {unknown:,} unknown ID{_plural(unknown)}."
        elif lost := rival.losses.characters.total():
            yield f"{rival.name} loses text: it has no ID for {lost:,} character{_plural(lost)}."


def _plural(count: int) -> str:
    return "" if count == 1 else "s"


def _batches(documents: Iterable[Document]) -> Iterator[list[bytes]]:
    """A long document comes in parts, each of which ends with a line if it can."""
    batch: list[bytes] = []
    held = 0
    for blocks in documents:
        for text in _parts(blocks):
            batch.append(text)
            held += len(text) + 64
            if held >= _HELD:
                yield batch
                batch, held = [], 0
    yield batch


def _parts(blocks: Document) -> Iterator[bytes]:
    text = b""
    for block in blocks:
        text += block
        while len(text) > 2 * _HELD:
            cut = text.rfind(b"\n", 0, _HELD) + 1 or len(
                text[:_HELD].decode(errors="ignore").encode()
            )
            yield text[:cut]
            text = text[cut:]
    yield text


def _tally(texts: list[bytes], rivals: Sequence[Rival]) -> dict[object, int]:
    tally: dict[object, int] = {"bytes": sum(map(len, texts))}
    tally["words"] = sum(len(text.split()) for text in texts)
    for number, rival in enumerate(rivals):
        tally[number, "ids"], tally[number, "unknown"] = rival.spend(texts)
    return tally


def _part(folder: str, tally: Counter[object], rivals: Sequence[Rival]) -> Part:
    size, words, spending = tally["bytes"], tally["words"], []
    for number, (name, vocab_size, *_) in enumerate(rivals):
        ids, unknown = tally[number, "ids"], tally[number, "unknown"]
        ratios = size / ids if ids else None, ids / words if words else None
        spending.append(Spending(name, vocab_size, ids, unknown, *ratios))
    return Part(folder, size, words, tuple(spending))
