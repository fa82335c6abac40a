"""A corpus of any size as a stream of IDs. Every command that encodes goes through this."""

from collections.abc import Callable, Iterator

from tokstage.corpus.documents import Document
from tokstage.corpus.reader import Progress, Reader
from tokstage.corpus.sources import Corpus
from tokstage.engine.documents import document_encoder
from tokstage.engine.interface import Ids
from tokstage.threads import thread_count
from tokstage.tokenizer.losses import Losses
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.specials import AllowedSpecials


class CorpusEncoder:
    """Encodes one corpus, and tallies what it read and what it lost."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        corpus: Corpus,
        progress: Progress | None = None,
        on_text: Callable[[bytes], None] | None = None,
    ) -> None:
        self._corpus, self._on_text = corpus, on_text
        self.reader = Reader(corpus.reading, progress, corpus.size, corpus.chat)
        self.losses = Losses()
        self._encoder = document_encoder(vocabulary, self.losses)

    def encode(
        self,
        *,
        bos: bool = False,
        eos: bool = False,
        allowed: AllowedSpecials = (),
        threads: int | None = None,
    ) -> Iterator[tuple[Ids, int | None]]:
        """Yields IDs in order. A document's last ones come with its size in bytes."""
        corpus = self._corpus
        documents = self.reader.documents(corpus.sources)
        if on_text := self._on_text:
            documents = (_shown_to(on_text, blocks) for blocks in documents)
        return self._encoder.encode(
            documents,
            bos=bos,
            eos=eos,
            allowed=allowed,
            marked=corpus.chat.specials if corpus.chat else (),
            threads=thread_count(threads),
        )


def _shown_to(on_text: Callable[[bytes], None], blocks: Document) -> Document:
    for block in blocks:
        on_text(block)
        yield block
