"""Encodes a stream of documents, each a stream of blocks, with the specials asked for."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING

from tokstage.engine.choice import current_engine
from tokstage.engine.interface import Engine, Ids
from tokstage.engine.seams import ChunkEncoder, ids_from
from tokstage.text.chunks import CHUNK_SIZE, Chunk, chunks_of
from tokstage.text.partition import Partition, pattern_for, with_marks
from tokstage.threads import map_in_order
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.specials import AllowedSpecials, named_specials
from tokstage.vocabulary.vocabulary import Role

if TYPE_CHECKING:
    from tokstage.engine.borrowed import BorrowedEncoder

_SPLITTERS_KEPT = 64
_HASHABLE = (str, tuple, frozenset)
_Piece = tuple[str, str, int | None]
"""Its context, its text, and its document's size if it is the last."""


class DocumentEncoder:
    def __init__(
        self, engine: Engine, vocabulary: Vocabulary, on_unknown: Callable[[str], None]
    ) -> None:
        self._vocabulary = vocabulary
        self.encoder = engine.encoder(vocabulary, on_unknown)
        self._splitter = lru_cache(_SPLITTERS_KEPT)(partial(_splitter, vocabulary))
        self._engine = engine

    @cached_property
    def chunks(self) -> ChunkEncoder:
        return ChunkEncoder(self._engine, self._vocabulary, self.encoder)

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
                partition = Partition(blocks, specials)
                sizes.append(0)
                for stretch in partition:
                    for chunk in chunks_of(self._vocabulary.scheme, stretch, chunk_size):
                        sizes[-1] += len(chunk.data)
                        if not chunk.after:
                            followers.append(specials.get(partition.marker))
                        yield chunk

        opening, closing = ids_from(self._if(bos, "bos")), ids_from(self._if(eos, "eos"))
        at_start = True
        for ids, ends_stretch in self.chunks.encode(chunks(), threads, chunk_size):
            if at_start and bos:
                yield opening, None
            follower = followers.popleft() if ends_stretch else None
            at_start = ends_stretch and follower is None
            yield ids, sizes.popleft() if at_start and not eos else None
            if follower is not None:
                yield ids_from([follower]), None
            elif at_start and eos:
                yield closing, sizes.popleft()

    def encode_short(self, text: str | bytes, allowed: AllowedSpecials) -> list[int]:
        """The IDs that `encode` gives one document, without the cost of setting up a stream."""
        parts, specials = self._split(text, allowed)
        ids = self.encoder.encode(parts[0])
        for at in range(1, len(parts), 2):
            ids.append(specials[parts[at]])
            ids += self.encoder.encode(parts[at + 1])
        return ids

    def allowed_ids(self, allowed: AllowedSpecials, use: str = "allowed") -> dict[str, int]:
        known = self._vocabulary.spellable_specials
        return (
            {text: known[text] for text in named_specials(known, allowed, use)} if allowed else {}
        )

    def _split(
        self, text: str | bytes, allowed: AllowedSpecials
    ) -> tuple[list[bytes], dict[bytes, int]]:
        """Plain text and specials in turns, and the ID of each special."""
        if not isinstance(allowed, _HASHABLE):
            allowed = allowed if isinstance(allowed, Iterator) else tuple(allowed)
        split, specials = self._splitter(allowed)
        return split(text.encode() if isinstance(text, str) else text), specials

    def _markers(self, allowed: AllowedSpecials, marked: Collection[str]) -> dict[bytes, int]:
        specials = {text.encode(): id for text, id in self.allowed_ids(allowed).items()}
        return specials | {with_marks(text): self._vocabulary.special_ids[text] for text in marked}

    def _if(self, is_asked: bool, role: Role) -> list[int]:
        return [self._vocabulary.role(role)] if is_asked else []


class BorrowedDocumentEncoder(DocumentEncoder):
    """Here the specials stay within the text, and a long document is cut at ends of lines."""

    encoder: "BorrowedEncoder"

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
        opening, closing, encoder = self._if(bos, "bos"), self._if(eos, "eos"), self.encoder

        def encode(batch: list[_Piece]) -> list[tuple[Ids, int | None]]:
            found = []
            for context, text, size in batch:
                ids = ([] if context else opening) + encoder.encode_after(context, text)
                found.append((ids_from(ids if size is None else ids + closing), size))
            return found

        _ = encoder.library  # once, before the threads want it
        batches = self._batches(documents, self._markers(allowed, marked))
        return chain.from_iterable(map_in_order(encode, batches, threads))

    def _batches(
        self, documents: Iterable[Iterable[bytes]], specials: dict[bytes, int]
    ) -> Iterator[list[_Piece]]:
        from tokstage.engine.borrowed import PIECE_SIZE, as_strs

        size = 0

        def with_secret_names(blocks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal size
            partition = Partition(blocks, specials)
            for stretch in partition:
                for block in stretch:
                    size += len(block)
                    yield block
                if partition.marker:
                    yield self.encoder.secret_name(specials[partition.marker]).encode()

        batch: list[_Piece] = []
        held = 0
        for blocks in documents:
            size = 0
            for context, text in self.encoder.pieces(as_strs(with_secret_names(blocks))):
                if held >= PIECE_SIZE:
                    yield batch
                    batch, held = [], 0
                batch.append((context, text, None))
                held += len(text) + 64
            batch[-1] = (context, text, size)
        yield batch

    def encode_short(self, text: str | bytes, allowed: AllowedSpecials) -> list[int]:
        parts, specials = self._split(text, allowed)
        parts[1::2] = (self.encoder.secret_name(specials[each]).encode() for each in parts[1::2])
        return self.encoder.encode(b"".join(parts))


def document_encoder(
    vocabulary: Vocabulary, on_unknown: Callable[[str], None] = lambda lost: None
) -> DocumentEncoder:
    kind = BorrowedDocumentEncoder if vocabulary.scheme.borrowed else DocumentEncoder
    return kind(current_engine(), vocabulary, on_unknown)


def _splitter(
    vocabulary: Vocabulary, allowed: AllowedSpecials
) -> tuple[Callable[[bytes], list[bytes]], dict[bytes, int]]:
    known = vocabulary.spellable_specials
    specials = {text.encode(): known[text] for text in named_specials(known, allowed)}
    return pattern_for(specials).split, specials
