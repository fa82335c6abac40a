"""Counts the IDs spent on the same text by several tokenizers."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from tokstage.corpus.file_types import is_own
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Document, Dropped, Progress, Reader
from tokstage.corpus.sources import Paths, Skipped, empty_corpus, names_of
from tokstage.engine.codec import codec_for
from tokstage.errors import VocabularyError
from tokstage.files import StrPath
from tokstage.formats.hub import LibraryTokenizer, read_object, read_tokenizer_file, tokenizer_file
from tokstage.formats.tokenizer_json import name_of_bytes, steps_of
from tokstage.measures.usage import MeasuredText, measured_texts
from tokstage.option_keywords import ReadingKeywords, Texts
from tokstage.options import Reading
from tokstage.store.connection import is_database
from tokstage.store.loading import load_vocabulary
from tokstage.text.chunks import SplitAt
from tokstage.threads import batched, thread_count
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.unknown_characters import Losses
from tokstage.vocabulary import Vocabulary

_HELD = 2 << 20  # `tokenizers` takes a hundred times a text's size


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
    if path.is_file() and (is_own(path, "tokstage") or is_database(path)):
        return False
    try:
        return isinstance(json.loads(read_tokenizer_file(path))["model"], dict)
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
    is_byte_level = any(
        step["type"] == "ByteLevel" for step in steps_of(content.get("pre_tokenizer"))
    )
    losses = Losses()

    @cache
    def is_lost(character: str) -> bool:
        """With no ID for the unknown, a tokenizer leaves out in silence what it cannot spell."""
        if is_byte_level:
            return not all(letter in ids for letter in name_of_bytes(character.encode()))
        return tokenizer.encode(f"a{character}a") == tokenizer.encode("aa")

    def spend(texts: list[bytes]) -> tuple[int, int]:
        rows = tokenizer.encode_batch(decoded := list(map(bytes.decode, texts)))
        joined = "".join(decoded)
        losses.characters.update(
            {each: joined.count(each) for each in set(joined) if is_lost(each)}
        )
        return sum(map(len, rows)), sum(row.count(unknown) for row in rows)

    return Peer(name, len(ids), spend, losses)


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

    def listed(self) -> list[FolderSpending]:
        """Each folder if there are several, and then the total."""
        return [*self.folders, self.total] if len(self.folders) > 1 else [self.total]


def compare(
    tokenizer: Tokenizer,
    corpus: Paths = None,
    *,
    others: StrPath | Iterable[StrPath] = (),
    texts: Texts | None = None,
    name: str = "tokstage",
    chat_template: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadingKeywords],
) -> Comparison:
    """Each of `others` is a store, a vocabulary file, a tokenizer.json or a model's name.

    A model's tokenizer.json is downloaded from Hugging Face. `name` stands for `tokenizer`.
    """
    found = find_corpus(corpus, Reading.from_keywords(options), texts)
    (text,) = measured_texts(tokenizer, [found], chat_template)
    peers = peers_of(name, vocabulary_of(tokenizer), names_of(others), thread_count(threads))
    return compare_on(text, peers, progress)


def peers_of(name: str, ours: Vocabulary, others: Sequence[str], threads: int) -> list[Peer]:
    return [own_peer(name, ours, threads), *(peer_named(other, threads) for other in others)]


def compare_on(text: MeasuredText, peers: Sequence[Peer], progress: Progress | None) -> Comparison:
    """A special of the text is one ID for each peer."""
    found, reader = text.corpus, Reader(text.corpus, progress)
    tallies: dict[str, Counter[object]] = {}
    for folder, sources in found.by_top_folder().items():
        tally = tallies[folder] = Counter()
        between = _between(text.specials, reader.documents(sources), tally)
        for batch in batched(chain.from_iterable(map(_stretches, between)), len, _HELD):
            tally.update(_tally(batch, peers))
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


def _between(
    specials: Sequence[bytes], documents: Iterable[Document], tally: Counter[object]
) -> Iterator[Document]:
    """The text between the specials, which are counted in `tally`."""
    for document in documents:
        for stretch in (split := SplitAt(document, specials)):
            yield stretch
            tally["specials"] += bool(split.marker)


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
        ids, unknown = tally[number, "ids"] + tally["specials"], tally[number, "unknown"]
        ratios = size / ids if ids else None, ids / words if words else None
        spending.append(Spending(peer.name, peer.vocab_size, ids, unknown, *ratios))
    return FolderSpending(folder, size, words, tuple(spending))
