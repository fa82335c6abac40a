"""Encodes documents of any size in chunks, on threads, with the IDs of a single pass."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, pairwise

from tokstage.engine.interface import Decoder, Encoder, Engine, Ids, Matcher
from tokstage.text.chunks import CHUNK_SIZE, Chunk, batches_of
from tokstage.text.literal import LONGEST_TOKEN
from tokstage.threads import map_in_order
from tokstage.vocabulary import LONGEST_COMPOSITION, Vocabulary


def ids_from(ids: Iterable[int]) -> Ids:
    return memoryview(array("I", ids))


def _joined(first: Ids, second: Ids) -> Ids:
    return memoryview(b"".join([first, second])).cast("I")


class ChunkEncoder:
    def __init__(self, engine: Engine, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self._engine = engine
        self._vocabulary = vocabulary
        self._encoder = encoder
        # So many tokens before a seam can change with what follows it.
        if vocabulary.scheme.longest_match:
            self._overlap = LONGEST_TOKEN
        else:
            self._overlap = LONGEST_COMPOSITION if vocabulary.stages == 3 else 0

    def encode(
        self, chunks: Iterable[Chunk], threads: int, batch_size: int = CHUNK_SIZE
    ) -> Iterator[tuple[Ids, bool]]:
        """Yields IDs in order, each time with whether they end a document."""
        batches = map_in_order(self._encode_batch, batches_of(chunks, batch_size), threads)
        return self.mended(chain.from_iterable(batches))

    def mended(self, encoded: Iterator[tuple[Ids, bool]]) -> Iterator[tuple[Ids, bool]]:
        """Takes chunks that were each encoded alone."""
        return self._mend_seams(encoded) if self._overlap else encoded

    def _encode_batch(self, batch: list[Chunk]) -> list[tuple[Ids, bool]]:
        ids, bounds = self._encoder.encode_batch(batch, False, False)
        spans = zip(batch, pairwise(bounds), strict=True)
        return [(ids[start:end], not chunk.after) for chunk, (start, end) in spans]

    def _mend_seams(self, encoded: Iterable[tuple[Ids, bool]]) -> Iterator[tuple[Ids, bool]]:
        """Each chunk was encoded alone, so its last tokens wait to be encoded with the next."""
        held = ids_from([])
        for ids, last in encoded:
            if held:
                seam, ids = self._across_seam(held, ids)
                if ids:
                    yield seam, False
                else:
                    ids = seam
            settled = len(ids) if last else max(len(ids) - self._overlap, 0)
            held = ids[settled:]
            yield ids[:settled], last

    def _across_seam(self, held: Ids, ids: Ids) -> tuple[Ids, Ids]:
        """Encodes across a seam until the result falls in step with `ids` again.

        Returns the new tokens, and the rest of `ids`: nothing, or enough to hold back from.
        """
        overlap, reach = self._overlap, 2 * self._overlap
        while reach + overlap <= len(ids):
            seam = self._recode(_joined(held, ids[:reach]))
            if seam[-overlap:] == ids[reach - overlap : reach]:
                return seam, ids[reach:]
            reach *= 16
        return self._recode(_joined(held, ids)), ids[:0]

    def _recode(self, ids: Ids) -> Ids:
        if self._vocabulary.scheme.longest_match:
            data = self._decoder.decode(ids, False, False)
            return self._encoder.encode_batch([data], False, False)[0]
        values = map(self._vocabulary.values.__getitem__, ids)
        parts = (v if isinstance(v, tuple) else (id,) for id, v in zip(ids, values, strict=True))
        return self._stage3.replace(ids_from(chain.from_iterable(parts)))

    @cached_property
    def _decoder(self) -> Decoder:
        return self._engine.decoder(self._vocabulary)

    @cached_property
    def _stage3(self) -> Matcher:
        recipes = self._vocabulary.for_encoding().composition_ids
        parts, ends = chain.from_iterable(recipes), accumulate(map(len, recipes))
        return self._engine.matcher(ids_from(parts), ids_from(ends), ids_from(recipes.values()))
