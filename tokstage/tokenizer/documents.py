"""Encodes a stream of documents, each a stream of blocks, with the specials asked for."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator

from tokstage.engine.interface import Engine, Ids
from tokstage.errors import OptionError
from tokstage.text.chunks import CHUNK_SIZE, Chunk, chunks_of
from tokstage.text.partition import Partition
from tokstage.tokenizer.seams import ChunkEncoder, ids_from
from tokstage.vocabulary import BOS, EOS, RESERVED, WORD_BOUND, Vocabulary

AllowedSpecials = Collection[str]
"""Texts of specials, or the string "all"."""


class DocumentEncoder:
    def __init__(
        self, engine: Engine, vocabulary: Vocabulary, on_unknown: Callable[[str], None]
    ) -> None:
        self._vocabulary = vocabulary
        self.encoder = engine.encoder(vocabulary, on_unknown)
        self._chunks = ChunkEncoder(engine, vocabulary, self.encoder)

    def encode(
        self,
        documents: Iterable[Iterable[bytes]],
        *,
        bos: bool = False,
        eos: bool = False,
        allowed: AllowedSpecials = (),
        threads: int = 1,
        chunk_size: int = CHUNK_SIZE,
    ) -> Iterator[tuple[Ids, bool]]:
        """Yields IDs in order, each time with whether they end a document."""
        specials = {text.encode(): id for text, id in self.allowed_ids(allowed).items()}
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
        for ids, ends_stretch in self._chunks.encode(chunks(), threads, chunk_size):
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
        if not allowed:
            return {}
        if isinstance(allowed, Iterator):  # it would be used up by the first text
            raise TypeError("allowed_special takes a collection, not an iterator")
        known = self._vocabulary.special_ids.copy()
        del known[RESERVED[WORD_BOUND]]
        texts = [allowed] if isinstance(allowed, str) else list(allowed)
        if "all" in texts and "all" not in known:
            return known
        for text in texts:
            if text not in known:
                raise OptionError(
                    f"{text!r} is no special that can be {use}. Choose from {', '.join(known)}."
                )
        return {text: known[text] for text in texts}
