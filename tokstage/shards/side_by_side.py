"""Works on several portions of a corpus at once, since one thread cannot read for many."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Corpus
from tokstage.shards.portions import Portion, PortionEncoder

_MOST_AT_ONCE = 16  # each holds some blocks in memory


def encode_side_by_side(
    corpus: Corpus, encoder: PortionEncoder, progress: Progress | None
) -> list[Portion]:
    """In order. Of several failures, the first in the corpus is the one that is raised."""
    portions, total = corpus.portions(), corpus.size
    at_once = min(encoder.threads, len(portions), _MOST_AT_ONCE) if total else 1
    read, lock, is_over = [0] * len(portions), threading.Lock(), threading.Event()

    def encode(number: int) -> list[Portion]:
        def note(done: int, _: int | None = None) -> None:
            if is_over.is_set():
                raise CancelledError
            with lock:
                read[number] = done
                if progress:
                    progress(sum(read), total)

        size = portions[number].size or 0
        share = -(-encoder.threads * size // total) if total else encoder.threads
        threads = max(share, encoder.threads // at_once)
        encoded = replace(encoder, threads=threads)(portions[number], note)
        read[number] = size or read[number]
        return encoded

    def on_threads() -> Iterator[list[Portion]]:
        with ThreadPoolExecutor(at_once) as pool:
            try:
                yield from pool.map(encode, range(len(portions)))
            finally:
                is_over.set()

    encoded = on_threads() if at_once > 1 else map(encode, range(len(portions)))
    return list(chain.from_iterable(encoded))
