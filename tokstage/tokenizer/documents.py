"""Encodes a stream of documents, each a stream of blocks, with the specials asked for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

from tokstage.engine.interface import Engine, Ids
from tokstage.text.chunks import CHUNK_SIZE, Chunk, chunks_of
from tokstage.text.partition import Partition
from tokstage.tokenizer.seams import ChunkEncoder, ids_from
from tokstage.vocabulary import BOS, EOS, Vocabulary
from tokstage.vocabulary.specials import AllowedSpecials, named_specials


class DocumentEncoder:
    def __init__(
        self, engine: Engine, vocabulary: Vocabulary, on_unknown: Callable[[str], None]
    ) -> None:
        self._vocabulary = vocabulary
        self.encoder = engine.encoder(vocabulary, on_unknown)
        self.chunks = ChunkEncoder(engine, vocabulary, self.encoder)

    def encode(
        self,
        documents: Iterable[Iterable[bytes]],
        *,
        bos: bool = False,
        eos: bool = False,
        allowed: AllowedSpecials = (),
        marked: Mapping[bytes, int] | None = None,
        threads: int = 1,
        chunk_size: int = CHUNK_SIZE,
    ) -> Iterator[tuple[Ids, bool]]:
        """Yields IDs in order, each time with whether they end a document.

        `marked` gives the ID for other bytes that stand for a special.
        """
        specials = {text.encode(): id for text, id in self.allowed_ids(allowed).items()}
        specials |= marked or {}
        # What follows each stretch of plain text: a special's ID, or None at a document's end.
        followers: deque[int | None] = deque()

        def chunks() -> Iterator[Chunk]:
            for blocks in documents:
                partition = Partition(blocks, specials)
                for stretch in partition:
                    for chunk in chunks_of(self._vocabulary.scheme, stretch, chunk_size):
                        if not chunk.after:
                            followers.append(specials.get(partition.marker))
                        yield chunk

        opening, closing = ids_from([BOS]), ids_from([EOS])
        at_start = True
        for ids, ends_stretch in self.chunks.encode(chunks(), threads, chunk_size):
            if at_start and bos:
                yield opening, False
            follower = followers.popleft() if ends_stretch else None
            at_start = ends_stretch and follower is None
            yield ids, at_start and not eos
            if follower is not None:
                yield ids_from([follower]), False
            elif at_start and eos:
                yield closing, True

    def allowed_ids(self, allowed: AllowedSpecials, use: str = "allowed") -> dict[str, int]:
        known = self._vocabulary.special_ids
        return (
            {text: known[text] for text in named_specials(known, allowed, use)} if allowed else {}
        )
