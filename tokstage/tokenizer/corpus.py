"""A corpus of any size as a stream of IDs. Every command that encodes goes through this."""

from collections import deque
from collections.abc import Iterator

from tokstage.corpus.documents import Document
from tokstage.corpus.reader import Progress, Reader
from tokstage.corpus.sources import Corpus
from tokstage.engine import current_engine
from tokstage.engine.interface import Ids
from tokstage.threads import thread_count
from tokstage.tokenizer.documents import AllowedSpecials, DocumentEncoder
from tokstage.tokenizer.losses import Losses
from tokstage.vocabulary import Vocabulary


class CorpusEncoder:
    """Encodes one corpus, and tallies what it read and what it lost."""

    def __init__(
        self, vocabulary: Vocabulary, corpus: Corpus, progress: Progress | None = None
    ) -> None:
        self._sources = corpus.sources
        self.reader = Reader(corpus.reading, progress, corpus.size)
        self.losses = Losses()
        self._encoder = DocumentEncoder(current_engine(), vocabulary, self.losses)

    def encode(
        self,
        *,
        bos: bool = False,
        eos: bool = False,
        allowed: AllowedSpecials = (),
        threads: int | None = None,
    ) -> Iterator[tuple[Ids, int | None]]:
        """Yields IDs in order. A document's last ones come with its size in bytes."""
        sizes: deque[int] = deque()

        def measured(blocks: Document) -> Iterator[bytes]:
            sizes.append(0)
            for block in blocks:
                sizes[-1] += len(block)
                yield block

        documents = map(measured, self.reader.documents(self._sources))
        for ids, is_last in self._encoder.encode(
            documents, bos=bos, eos=eos, allowed=allowed, threads=thread_count(threads)
        ):
            yield ids, sizes.popleft() if is_last else None
