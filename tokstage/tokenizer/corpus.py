"""A corpus of any size as a stream of IDs. Every command that encodes goes through this."""

from collections.abc import Iterator
from typing import Any

from tokstage.corpus.reader import Progress, Reader
from tokstage.corpus.sources import Corpus
from tokstage.engine.codec import codec_for
from tokstage.engine.interface import Ids
from tokstage.threads import thread_count
from tokstage.tokenizer.unknown_characters import Losses
from tokstage.vocabulary import Vocabulary


class CorpusEncoder:
    """Encodes one corpus, and tallies what it read and what it lost."""

    def __init__(
        self, vocabulary: Vocabulary, corpus: Corpus, progress: Progress | None = None
    ) -> None:
        self._corpus, self.reader, self.losses = corpus, Reader(corpus, progress), Losses()
        self._codec = codec_for(vocabulary, self.losses)

    def encode(
        self, threads: int | None = None, **specials: Any
    ) -> Iterator[tuple[Ids, int | None]]:
        """As `Codec.encode` does, which takes the other keywords."""
        documents, marked = self.reader.documents(), self._corpus.marked_specials
        return self._codec.encode(
            documents, marked=marked, threads=thread_count(threads), **specials
        )
