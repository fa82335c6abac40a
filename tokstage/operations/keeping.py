"""How an extension changes the IDs of text, and how to keep it from that."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.counts.counting import Census
from tokstage.counts.sample import Sample
from tokstage.counts.spilling import SpilledTally
from tokstage.engine.documents import document_encoder
from tokstage.errors import OptionError
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.text.partition import Partition
from tokstage.vocabulary import Entry, Vocabulary

if TYPE_CHECKING:
    from tokstage.learn.sequences import Array
    from tokstage.operations.likelihood import Likelihood

PASSAGE = 2000
"""In characters."""
_MEASURED = 1 << 20
_LIKELY = 1e-10  # for each ID; far below one use, since so many tokens each have that chance
_GAP = b"\xff"


class KeptCorpus:
    """Text whose IDs must stay. It is read once, and waits on disk to be encoded many times."""

    def __init__(self, corpus: Corpus, census: Census, threads: int) -> None:
        self._threads = threads
        self._likelihood: Likelihood | None = None
        reader = Reader(corpus.reading, chat=corpus.chat)

        def blocks() -> Iterator[bytes]:
            """Many texts in each, with a gap after each text."""
            held = bytearray()
            for document in reader.documents(corpus.sources):
                for stretch in Partition(document, census.specials):
                    for block in stretch:
                        held += block
                        if len(held) >= CHUNK_SIZE:
                            yield bytes(held)
                            held.clear()
                    held += _GAP
            yield bytes(held)

        self._blocks = SpilledTally(blocks())
        self.dropped = reader.dropped
        if not any(block.strip(_GAP) for block in self._blocks):
            raise empty_corpus(corpus, reader.dropped.reasons, "The corpus of --keep")

    def __call__(self, vocabulary: Vocabulary, entries: Sequence[Entry]) -> list[bool]:
        """Which entries would leave its IDs as they are, alone or in any combination.

        A token changes a text only by being used in it. One can hide another, so those that are
        used are taken out until none is. So are fixed strings that more such text might use.
        """
        import numpy as np

        passing = np.arange(len(entries))
        if vocabulary.scheme.longest_match and entries and entries[0][0] != "char":
            passing = passing[self._rates(vocabulary, [str(text) for _, text in entries]) < _LIKELY]
        while len(passing):
            trial = vocabulary.extended([entries[n] for n in passing.tolist()], vocabulary.stages)
            is_used = np.zeros(len(trial), bool)
            for ids in self._encoded(trial):
                is_used[np.frombuffer(ids, np.uint32)] = True
            if not is_used[len(vocabulary) :].any():
                break
            passing = passing[~is_used[len(vocabulary) :]]
        passes: list[bool] = np.isin(np.arange(len(entries)), passing).tolist()
        return passes

    def _rates(self, vocabulary: Vocabulary, texts: Sequence[str]) -> "Array":
        from tokstage.operations.likelihood import Likelihood

        self._likelihood = self._likelihood or Likelihood(
            self._encoded(vocabulary), len(vocabulary)
        )
        encode = document_encoder(vocabulary).encoder.encode
        return self._likelihood.rates(list(map(encode, texts)))

    def require_unchanged(self, old: Vocabulary, new: Vocabulary) -> None:
        """The learner adds only what passes, but a flag can demand more."""
        if self._digest(old) != self._digest(new):
            raise OptionError(
                "A --token, --digits, --byte-fallback or --stages would change how the corpus of "
                "--keep encodes. Nothing changed; leave one of them out."
            )

    def _digest(self, vocabulary: Vocabulary) -> bytes:
        digest = hashlib.sha256()
        for ids in self._encoded(vocabulary):
            digest.update(ids)
        return digest.digest()

    def _encoded(self, vocabulary: Vocabulary) -> Iterator[memoryview]:
        encode = document_encoder(vocabulary).encode
        return (ids for ids, _ in encode(self.documents(), threads=self._threads))

    def documents(self) -> Iterable[Iterable[bytes]]:
        return Partition(self._blocks, [_GAP])


def changed_share(old: Vocabulary, new: Vocabulary, samples: Sequence[Sample]) -> float | None:
    """Of the sampled text's passages, by their length. None if there is no text."""
    texts = [text for sample in samples for text in sample.stratum(_MEASURED).passages]
    passages = [text[at : at + PASSAGE] for text in texts for at in range(0, len(text), PASSAGE)]
    if not passages or new is old:
        return 0 if passages else None
    before, after = (document_encoder(each).encoder.encode for each in (old, new))
    changed = [passage for passage in passages if before(passage) != after(passage)]
    return sum(map(len, changed)) / sum(map(len, passages))


def saved_shares(
    old: Vocabulary, new: Vocabulary, folders: Mapping[str, list[str]]
) -> dict[str, float]:
    """For each folder, the share of its passages' IDs that `new` does without."""
    encoders = [document_encoder(each).encoder.encode for each in (old, new)]
    shares = {}
    for folder, passages in folders.items():
        before, after = (sum(len(encode(text)) for text in passages) for encode in encoders)
        if before:
            shares[folder] = 1 - after / before
    return shares
