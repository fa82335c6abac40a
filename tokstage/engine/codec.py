"""Encodes documents of any size, with their specials, and decodes IDs.

A document goes to the engine in chunks, on threads, and gets the IDs of a single pass.
"""

from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain, pairwise
from pkgutil import resolve_name
from typing import NamedTuple

from tokstage.engine.interface import Decoder, Encoder, Engine, Ids, Matcher, Shown, Text, Writer
from tokstage.engine.selection import current_engine
from tokstage.text.chunks import CHUNK_SIZE, Chunk, SplitAt, chunks_of, pattern_for, with_marks
from tokstage.text.splitting import Scheme
from tokstage.threads import batched, map_in_order
from tokstage.vocabulary import LONGEST_COMPOSITION, STAGE_OF, AllowedSpecials, Vocabulary

_SPLITTERS_KEPT = 64
_REPORTS_LOSSES = ContextVar("reports_losses", default=True)
_HASHABLE = (str, tuple, frozenset)
Offset = tuple[int, int]
Unit = tuple[int, int, bool]
"""Its start, its end, and whether it is a special."""

_BYTE = -1  # in place of the width of a byte's token


class EncodedRecords(NamedTuple):
    ids: Ids
    bounds: list[int]
    """Record i has the IDs from `bounds[i]` to `bounds[i + 1]`."""
    sizes: list[int]
    """In bytes, specials aside."""


class Codec:
    """Encodes and decodes one vocabulary. A profile may name a subclass, for `codec_for`."""

    takes_chunks = True
    """Whether `encoder` takes the chunks of the scheme."""

    def __init__(
        self, vocabulary: Vocabulary, on_unknown: Callable[[str], None], engine: Engine
    ) -> None:
        self._vocabulary, self._engine = vocabulary, engine
        self.encoder = self._new_encoder(partial(_report_loss, on_unknown))
        self._splitter = lru_cache(_SPLITTERS_KEPT)(partial(_splitter, vocabulary))

    def _new_encoder(self, on_unknown: Callable[[str], None]) -> Encoder:
        return self._engine.encoder(self._vocabulary, on_unknown)

    @cached_property
    def decoder(self) -> Decoder:
        return self._engine.decoder(self._vocabulary)

    def writer(self, shown: Shown) -> Writer:
        """Decodes one ID at a time."""
        from tokstage.engine.reference import methods_for

        return methods_for(self._vocabulary.scheme).writer(self._vocabulary, shown)

    def offsets(self, text: str | bytes, ids: list[int], allowed: AllowedSpecials) -> list[Offset]:
        """Where in the text each of its IDs lies."""
        data = text.encode() if isinstance(text, str) else bytes(text)
        specials = self._vocabulary.named_specials(allowed or ())
        return self._offsets(data, ids, specials, in_bytes=not isinstance(text, str))

    @cached_property
    def _offsets(self) -> "UnitOffsets":
        return UnitOffsets(self._vocabulary)

    def encode(
        self,
        documents: Iterable[Iterable[bytes]],
        *,
        bos: bool = False,
        eos: bool = False,
        allowed: AllowedSpecials = (),
        marked: Collection[str] = (),
        threads: int = 1,
        chunk_size: int = CHUNK_SIZE,
    ) -> Iterator[tuple[Ids, int | None]]:
        """Yields IDs in order. A document's last ones come with its bytes of text, specials aside.

        The specials in `marked` count only where they stand between marks.
        """
        specials = self._markers(allowed, marked)
        # What follows each stretch of plain text: a special's ID, or None at a document's end.
        followers: deque[int | None] = deque()
        sizes: deque[int] = deque()

        def chunks() -> Iterator[Chunk]:
            for blocks in documents:
                stretches = SplitAt(blocks, specials)
                sizes.append(0)
                for stretch in stretches:
                    for chunk in chunks_of(self._vocabulary.scheme, stretch, chunk_size):
                        sizes[-1] += len(chunk.data)
                        if not chunk.after:
                            followers.append(specials.get(stretches.marker))
                        yield chunk

        opening, closing = map(ids_from, framing_ids(self._vocabulary, bos, eos))
        at_start = True
        batches = batched(chunks(), lambda chunk: len(chunk.data), chunk_size // 2)
        encoded = chain.from_iterable(map_in_order(self._encode_chunks, batches, threads))
        for ids, ends_stretch in self.join_chunks(encoded):
            if at_start and bos:
                yield opening, None
            follower = followers.popleft() if ends_stretch else None
            at_start = ends_stretch and follower is None
            yield ids, sizes.popleft() if at_start and not eos else None
            if follower is not None:
                yield ids_from([follower]), None
            elif at_start and eos:
                yield closing, sizes.popleft()

    def encode_records(
        self, texts: Sequence[bytes], allowed: AllowedSpecials = (), marked: Collection[str] = ()
    ) -> EncodedRecords:
        """What `encode` gives short documents, each with <EOS>, in one call of the engine."""
        if not (specials := self._markers(allowed, marked)):
            return EncodedRecords(
                *self.encoder.encode_batch(texts, False, True), list(map(len, texts))
            )
        split = list(map(pattern_for(specials).split, texts))
        stretches = [parts[::2] for parts in split]
        ids, bounds = self.encoder.encode_batch(list(chain.from_iterable(stretches)), False, True)
        firsts = [0, *accumulate(map(len, stretches))]
        for first, parts in zip(firsts, split, strict=False):
            for at, marker in enumerate(parts[1::2], first + 1):
                ids[bounds[at] - 1] = specials[marker]  # in place of that stretch's <EOS>
        sizes = [sum(map(len, own)) for own in stretches]
        return EncodedRecords(ids, [bounds[first] for first in firsts], sizes)

    def encode_short(self, text: str | bytes, allowed: AllowedSpecials) -> list[int]:
        """The IDs that `encode` gives one document, without the cost of setting up a stream."""
        parts, specials = self._split(text, allowed)
        ids = self.encoder.encode(parts[0])
        for at in range(1, len(parts), 2):
            ids.append(specials[parts[at]])
            ids += self.encoder.encode(parts[at + 1])
        return ids

    def _split(
        self, text: str | bytes, allowed: AllowedSpecials
    ) -> tuple[list[bytes], dict[bytes, int]]:
        """Plain text and specials in turns, and the ID of each special."""
        if not isinstance(allowed, _HASHABLE):
            allowed = allowed if isinstance(allowed, Iterator) else tuple(allowed)
        split, specials = self._splitter(allowed)
        return split(text.encode() if isinstance(text, str) else text), specials

    def _markers(self, allowed: AllowedSpecials, marked: Collection[str]) -> dict[bytes, int]:
        specials = _ids_by_bytes(self._vocabulary, allowed or ())
        return specials | {with_marks(text): self._vocabulary.special_ids[text] for text in marked}

    def _encode_chunks(self, batch: list[Chunk]) -> list[tuple[Ids, bool]]:
        ids, bounds = self.encoder.encode_batch(batch, False, False)
        spans = zip(batch, pairwise(bounds), strict=True)
        return [(ids[start:end], not chunk.after) for chunk, (start, end) in spans]

    def join_chunks(self, encoded: Iterator[tuple[Ids, bool]]) -> Iterator[tuple[Ids, bool]]:
        """Takes the IDs of chunks that were each encoded alone, with whether they end a text.

        A token may span a border, so a chunk's last ones wait to be encoded with the next.
        """
        if not self._overlap:
            yield from encoded
            return
        held = ids_from([])
        for ids, last in encoded:
            if held:
                bridge, ids = self._across_border(held, ids)
                if ids:
                    yield bridge, False
                else:
                    ids = bridge
            settled = len(ids) if last else max(len(ids) - self._overlap, 0)
            held = ids[settled:]
            yield ids[:settled], last

    def _across_border(self, held: Ids, ids: Ids) -> tuple[Ids, Ids]:
        """Encodes across a border until the result falls in step with `ids` again.

        Returns the new tokens, and the rest of `ids`: nothing, or enough to hold back from.
        """
        overlap, reach = self._overlap, 2 * self._overlap
        while reach + overlap <= len(ids):
            bridge = self._recode(_joined(held, ids[:reach]))
            if bridge[-overlap:] == ids[reach - overlap : reach]:
                return bridge, ids[reach:]
            reach *= 16
        return self._recode(_joined(held, ids)), ids[:0]

    @cached_property
    def _overlap(self) -> int:
        """So many tokens before a border can change with what follows it."""
        return LONGEST_COMPOSITION if self._vocabulary.stages == 3 else 0

    def _recode(self, ids: Ids) -> Ids:
        values = map(self._vocabulary.values.__getitem__, ids)
        parts = (v if isinstance(v, tuple) else (id,) for id, v in zip(ids, values, strict=True))
        return self._stage3.replace(ids_from(chain.from_iterable(parts)))

    @cached_property
    def _stage3(self) -> Matcher:
        recipes = self._vocabulary.for_encoding().composition_ids
        parts, ends = chain.from_iterable(recipes), accumulate(map(len, recipes))
        return self._engine.matcher(ids_from(parts), ids_from(ends), ids_from(recipes.values()))


@contextmanager
def losses_unreported() -> Iterator[None]:
    """For text that this thread encodes a second time."""
    token = _REPORTS_LOSSES.set(False)
    try:
        yield
    finally:
        _REPORTS_LOSSES.reset(token)


def _report_loss(on_unknown: Callable[[str], None], lost: str) -> None:
    if _REPORTS_LOSSES.get():
        on_unknown(lost)


def codec_for(
    vocabulary: Vocabulary, on_unknown: Callable[[str], None] = lambda lost: None
) -> Codec:
    kind: type[Codec] = resolve_name(vocabulary.profile.codec)
    return kind(vocabulary, on_unknown, current_engine())


def text_encoder(vocabulary: Vocabulary) -> Callable[[Text], list[int]]:
    """Encodes short texts, and says nothing of losses."""
    return codec_for(vocabulary).encoder.encode


def _ids_by_bytes(vocabulary: Vocabulary, allowed: AllowedSpecials) -> dict[bytes, int]:
    return {text.encode(): id for text, id in vocabulary.named_specials(allowed).items()}


def _splitter(
    vocabulary: Vocabulary, allowed: AllowedSpecials
) -> tuple[Callable[[bytes], list[bytes]], dict[bytes, int]]:
    specials = _ids_by_bytes(vocabulary, allowed)
    return pattern_for(specials).split, specials


def framing_ids(vocabulary: Vocabulary, bos: bool, eos: bool) -> tuple[list[int], list[int]]:
    """What goes before a document, and what after it."""
    return [vocabulary.role("bos")] if bos else [], [vocabulary.role("eos")] if eos else []


def ids_from(ids: Iterable[int]) -> Ids:
    return memoryview(array("I", ids))


def _joined(first: Ids, second: Ids) -> Ids:
    return memoryview(b"".join([first, second])).cast("I")


class UnitOffsets:
    """Where in a text each token lies, if tokens follow units and spaces may be implied."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._scheme = vocabulary.scheme
        widths = [
            _BYTE if kind == "byte" else len(str(value)) if STAGE_OF[kind] in (1, 2) else 1
            for kind, value in vocabulary.entries()
        ]
        widths[vocabulary.role("word_bound")] = 0
        self._widths = widths
        """In characters. <UNK> stands for one."""
        self._recipes = {id: parts for parts, id in vocabulary.composition_ids.items()}

    def __call__(
        self, data: bytes, ids: Sequence[int], specials: Collection[str], in_bytes: bool
    ) -> list[Offset]:
        """A composition reaches from its first part to its last."""
        text, parts = data.decode(errors="surrogateescape"), self._recipes.get
        lower = [part for id in ids for part in parts(id) or (id,)] if self._recipes else ids
        offsets = list(self._of_lower(lower, text, _units(self._scheme, data, specials)))
        if len(lower) > len(ids):
            ends = list(accumulate(len(parts(id) or (id,)) for id in ids))
            offsets = [
                (offsets[a][0], offsets[b - 1][1]) for a, b in zip([0, *ends], ends, strict=False)
            ]
        if in_bytes and not data.isascii():
            starts = [0, *accumulate(map(_size, text))]
            offsets = [(starts[start], starts[end]) for start, end in offsets]
        return offsets

    def _of_lower(self, ids: Sequence[int], text: str, units: Iterator[Unit]) -> Iterator[Offset]:
        """The IDs of each unit follow one another, and the next unit may lie further on."""
        at = end = bytes_left = 0
        for width in map(self._widths.__getitem__, ids):
            if at == end:
                at, end, is_special = next(units)
                width = end - at if is_special else width
            if width == _BYTE:
                bytes_left = (bytes_left or _size(text[at])) - 1
                yield at, at + 1
                at += 0 if bytes_left else 1
            else:
                yield at, (at := at + width)


def _units(scheme: Scheme, data: bytes, specials: Collection[str]) -> Iterator[Unit]:
    base, stretches = 0, SplitAt([data], [special.encode() for special in specials])
    for stretch in stretches:
        text = b"".join(stretch).decode(errors="surrogateescape")
        for start, end, _ in scheme.spans(text):
            yield base + start, base + end, False
        base += len(text)
        if size := len(stretches.marker.decode()):
            yield base, base + size, True
            base += size


def _size(character: str) -> int:
    return len(character.encode(errors="surrogateescape"))
