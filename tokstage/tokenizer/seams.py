"""Encodes documents of any size in chunks, on threads, with the IDs of a single pass."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise

from tokstage.engine.interface import Encoder, Engine, Ids, Matcher
from tokstage.text.chunks import CHUNK_SIZE, Chunk, batches_of
from tokstage.threads import map_in_order
from tokstage.vocabulary import LONGEST_COMPOSITION, Vocabulary


def ids_from(ids: Iterable[int]) -> Ids:
    return memoryview(array("I", ids))


class ChunkEncoder:
    def __init__(self, engine: Engine, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self._engine = engine
        self._vocabulary = vocabulary
        self._encoder = encoder

    def encode(
        self, chunks: Iterable[Chunk], threads: int, batch_size: int = CHUNK_SIZE
    ) -> Iterator[tuple[Ids, bool]]:
        """Yields IDs in order, each time with whether they end a document."""
        batches = map_in_order(self._encode_batch, batches_of(chunks, batch_size), threads)
        encoded = chain.from_iterable(batches)
        return encoded if self._vocabulary.stages == 2 else self._mend_seams(encoded)

    def _encode_batch(self, batch: list[Chunk]) -> list[tuple[Ids, bool]]:
        ids, bounds = self._encoder.encode_batch(batch, False, False)
        spans = zip(batch, pairwise(bounds), strict=True)
        return [(ids[start:end], not chunk.after) for chunk, (start, end) in spans]

    def _mend_seams(self, encoded: Iterable[tuple[Ids, bool]]) -> Iterator[tuple[Ids, bool]]:
        """Each chunk was composed alone, so its last tokens wait to be composed with the next."""
        held: list[int] = []
        for ids, last in encoded:
            if held:
                seam, ids = self._recompose(held, ids)
                if ids:
                    yield seam, False
                else:
                    ids = seam
            settled = len(ids) if last else max(len(ids) - LONGEST_COMPOSITION, 0)
            held = ids[settled:].tolist()
            yield ids[:settled], last

    def _recompose(self, held: list[int], ids: Ids) -> tuple[Ids, Ids]:
        """Composes across a seam until the result falls in step with `ids` again.

        Returns the new tokens, and the rest of `ids`: nothing, or enough to hold back from.
        """
        overlap, reach = LONGEST_COMPOSITION, 2 * LONGEST_COMPOSITION
        while reach + overlap <= len(ids):
            seam = self._compose([*held, *ids[:reach]])
            if seam[-overlap:] == ids[reach - overlap : reach]:
                return seam, ids[reach:]
            reach *= 16
        return self._compose([*held, *ids]), ids[:0]

    def _compose(self, ids: Sequence[int]) -> Ids:
        kinds, values = self._vocabulary.kinds, self._vocabulary.values
        parts = (values[id] if kinds[id] == "composition" else (id,) for id in ids)
        return self._stage3.replace(ids_from(chain.from_iterable(parts)))

    @cached_property
    def _stage3(self) -> Matcher:
        recipes = self._vocabulary.ids_of("composition")
        parts, ends = chain.from_iterable(recipes), accumulate(map(len, recipes))
        return self._engine.matcher(ids_from(parts), ids_from(ends), ids_from(recipes.values()))
