"""How an extension changes the IDs of text, and how to keep it from that."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.counts.counting import CountSpec
from tokstage.counts.counts import SpilledTally
from tokstage.counts.sample import Sample
from tokstage.engine.codec import codec_for, text_encoder
from tokstage.errors import OptionError
from tokstage.text.chunks import CHUNK_SIZE, SplitAt
from tokstage.vocabulary import Entry, Vocabulary

PASSAGE = 2000
"""In characters."""
_MEASURED = 1 << 20
_GAP = b"\xff"

Encode = Callable[[str], Sequence[int]]


class KeptCorpus:
    """Text whose IDs must stay. It is read once, and waits on disk to be encoded many times."""

    def __init__(self, corpus: Corpus, spec: CountSpec, threads: int) -> None:
        self._threads = threads
        reader = Reader(corpus)

        def blocks() -> Iterator[bytes]:
            """Many texts in each, with a gap after each text."""
            held = bytearray()
            for document in reader.documents():
                for stretch in SplitAt(document, spec.specials):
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
        used are taken out until none is.
        """
        import numpy as np

        passing = np.arange(len(entries))
        while len(passing):
            trial = vocabulary.extended([entries[n] for n in passing.tolist()], vocabulary.stages)
            is_used = np.zeros(len(trial), bool)
            for ids in self.encoded(trial):
                is_used[np.frombuffer(ids, np.uint32)] = True
            if not is_used[len(vocabulary) :].any():
                break
            passing = passing[~is_used[len(vocabulary) :]]
        passes: list[bool] = np.isin(np.arange(len(entries)), passing).tolist()
        return passes

    def require_unchanged(self, old: Vocabulary, new: Vocabulary) -> None:
        """The learner adds only what passes, but a flag can demand more."""
        if self._digest(old) != self._digest(new):
            raise OptionError(
                "A --token, --digits, --byte-fallback or --stages would change how the corpus of "
                "--keep encodes. Nothing changed; leave one of them out."
            )

    def _digest(self, vocabulary: Vocabulary) -> bytes:
        digest = hashlib.sha256()
        for ids in self.encoded(vocabulary):
            digest.update(ids)
        return digest.digest()

    def encoded(self, vocabulary: Vocabulary) -> Iterator[memoryview]:
        encode = codec_for(vocabulary).encode
        return (ids for ids, _ in encode(self.documents(), threads=self._threads))

    def documents(self) -> Iterable[Iterable[bytes]]:
        return SplitAt(self._blocks, [_GAP])


def changed_share(old: Vocabulary, new: Vocabulary, samples: Sequence[Sample]) -> float | None:
    """Of the sampled text's passages, by their length. None if there is no text."""
    texts = [text for sample in samples for text in sample.stratum(_MEASURED).passages]
    passages = [text[at : at + PASSAGE] for text in texts for at in range(0, len(text), PASSAGE)]
    if not passages or new is old:
        return 0 if passages else None
    before, after = (text_encoder(each) for each in (old, new))
    changed = [passage for passage in passages if before(passage) != after(passage)]
    return sum(map(len, changed)) / sum(map(len, passages))


def uses_in(encode: Encode, samples: Sequence[Sample], size: int) -> dict[int, float]:
    """For each ID, as in all of the text, whatever its weight. All the specials stand as -1."""
    uses = {-1: float(sum(each.specials for each in samples))}
    for sample in samples:
        passages, _, scale = sample.stratum(min(size, sample.size))
        for id, count in Counter(id for text in passages for id in encode(text)).items():
            uses[id] = uses.get(id, 0) + count * scale / sample.weight
    return uses


def saved_shares(
    old: Vocabulary, new: Vocabulary, folders: Mapping[str, Sequence[Sample]]
) -> dict[str, float]:
    """For each folder, the share of its IDs that `new` does without."""
    before, after = (
        [sum(uses_in(encode, samples, _MEASURED).values()) for samples in folders.values()]
        for encode in map(text_encoder, (old, new))
    )
    return {
        name: 1 - now / was for name, was, now in zip(folders, before, after, strict=True) if was
    }
