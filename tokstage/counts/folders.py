"""A small sample of each top folder of a corpus."""

from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import Corpus, Source
from tokstage.counts.sample import Sample

_READ_FOR_EACH_KEPT = 32


def passages_by_folder(corpus: Corpus, size: int) -> dict[str, list[str]]:
    """About `size` bytes of each. Of a large folder, only files from all over it are read."""
    return {
        folder: _passages(corpus, sources, size)
        for folder, sources in corpus.by_top_folder().items()
    }


def _passages(corpus: Corpus, sources: list[Source], size: int) -> list[str]:
    sample, most = Sample(size), size * _READ_FOR_EACH_KEPT
    step = max(sum(source.size or 0 for source in sources) // most, 1)
    chosen = sources[:: max(min(step, len(sources) // _READ_FOR_EACH_KEPT), 1)]
    share = most // len(chosen) if step > 1 else 2 * most
    for source in chosen:
        limit = sample.offered + share
        documents = Reader(corpus.reading, chat=corpus.chat).documents([source])
        for block in (block for document in documents for block in document):
            sample.offer(block)
            if sample.offered >= limit:
                break
    return sample.stratum(size).passages
