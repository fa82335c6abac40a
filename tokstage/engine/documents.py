"""Encodes a stream of documents, each a stream of blocks, with the specials asked for."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache, partial

from tokstage.engine.interface import Engine, Ids
from tokstage.engine.seams import ChunkEncoder, ids_from
from tokstage.text.chunks import CHUNK_SIZE, Chunk, chunks_of
from tokstage.text.partition import Partition, pattern_for, with_marks
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.specials import AllowedSpecials, named_specials

_SPLITTERS_KEPT = 64
_HASHABLE = (str, tuple, frozenset)


class DocumentEncoder:
    def __init__(
        self, engine: Engine, vocabulary: Vocabulary, on_unknown: Callable[[str], None]
    ) -> None:
        self._vocabulary = vocabulary
        self.encoder = engine.encoder(vocabulary, on_unknown)
        self._splitter = lru_cache(_SPLITTERS_KEPT)(partial(_splitter, vocabulary))
        self.chunks = ChunkEncoder(engine, vocabulary, self.encoder)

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
        specials = {text.encode(): id for text, id in self.allowed_ids(allowed).items()}
        specials |= {with_marks(text): self._vocabulary.special_ids[text] for text in marked}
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

        role = self._vocabulary.role
        opening, closing = (
            ids_from([role("bos")] if bos else []),
            ids_from([role("eos")] if eos else []),
        )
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
        if not isinstance(allowed, _HASHABLE):
            allowed = allowed if isinstance(allowed, Iterator) else tuple(allowed)
        split, specials = self._splitter(allowed)
        parts = split(text.encode() if isinstance(text, str) else text)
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


def _splitter(
    vocabulary: Vocabulary, allowed: AllowedSpecials
) -> tuple[Callable[[bytes], list[bytes]], dict[bytes, int]]:
    known = vocabulary.spellable_specials
    specials = {text.encode(): known[text] for text in named_specials(known, allowed)}
    return pattern_for(specials).split, specials
