"""A corpus of any size as a stream of IDs. Every command that encodes goes through this."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tokstage.corpus.documents import Document
from tokstage.corpus.reader import Progress, Reader
from tokstage.corpus.records.texts import SPECIAL_MARK
from tokstage.corpus.sources import Corpus
from tokstage.engine import current_engine
from tokstage.engine.interface import Ids
from tokstage.errors import OptionError
from tokstage.threads import thread_count
from tokstage.tokenizer.documents import DocumentEncoder
from tokstage.tokenizer.losses import Losses
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.specials import AllowedSpecials


def with_chat(corpus: Corpus, template: str | None, vocabulary: Vocabulary) -> Corpus:
    """The corpus as chats that `template` writes, if there is one."""
    if template is None:
        return corpus
    from tokstage.corpus.chat import ChatFormat

    if corpus.reading.strip_markdown:
        raise OptionError("--strip-markdown would strip what --chat-template writes. Choose one.")
    return replace(corpus, chat=ChatFormat(template, vocabulary.special_ids))


class CorpusEncoder:
    """Encodes one corpus, and tallies what it read and what it lost."""

    def __init__(
        self, vocabulary: Vocabulary, corpus: Corpus, progress: Progress | None = None
    ) -> None:
        self._sources = corpus.sources
        self.reader = Reader(corpus.reading, progress, corpus.size, corpus.chat)
        written = corpus.chat.specials if corpus.chat else []
        self._marked = {
            SPECIAL_MARK + text.encode(): vocabulary.special_ids[text] for text in written
        }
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
                sizes[-1] += len(block) - (block.count(SPECIAL_MARK) if self._marked else 0)
                yield block

        documents = map(measured, self.reader.documents(self._sources))
        encode = partial(self._encoder.encode, marked=self._marked, threads=thread_count(threads))
        for ids, is_last in encode(documents, bos=bos, eos=eos, allowed=allowed):
            yield ids, sizes.popleft() if is_last else None
