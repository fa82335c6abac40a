"""Runs the work on a corpus portion by portion, on a Dask cluster that shares its file system."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from tokstage import __version__
from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Corpus, absolute, name_of
from tokstage.errors import ClusterError, OptionError, TokstageError
from tokstage.extras import how_to_install

Result = TypeVar("Result")

CONNECT_SECONDS = 5
IDLE_SECONDS = 30
_POLL_SECONDS = 0.5
_MERGED_AT_ONCE = 4


def map_and_merge(
    address: str,
    corpus: Corpus,
    divide: Callable[[Corpus], list[Corpus]],
    work: Callable[[Corpus], Result],
    merge: Callable[[list[Result]], Result],
    progress: Progress | None,
) -> Result:
    """`merge` of each portion's `work`, in order and in a tree. A lost worker's is redone.

    First, `divide` may make several portions of each large file.
    """
    for source in (source for source in corpus.sources if source.size is None):
        raise OptionError(f"{name_of(source)} cannot be read by a cluster. Save it as a file.")
    if not corpus.sources:
        return merge([])
    with _silenced(), _client(address) as client:
        portions = replace(corpus, sources=tuple(map(absolute, corpus.sources))).portions()
        portions = _divided(client, portions, divide)
        level = _started(client, work, portions)
        unread = {
            future: portion.size or 0 for future, portion in zip(level, portions, strict=True)
        }
        while len(level) > 1:
            groups = (level[n : n + _MERGED_AT_ONCE] for n in range(0, len(level), _MERGED_AT_ONCE))
            level = [client.submit(merge, group, pure=False) for group in groups]
        _wait(client, level[0], unread, progress)
        result: Result = level[0].result()
        return result


def _divided(
    client: Any, portions: list[Corpus], divide: Callable[[Corpus], list[Corpus]]
) -> list[Corpus]:
    large = [n for n, each in enumerate(portions) if each.is_one_large_file]
    surveys = _started(client, divide, [portions[n] for n in large]) if large else []
    for survey in surveys:
        _wait(client, survey, {}, None)
    parts = dict(zip(large, client.gather(surveys), strict=True))
    return [part for n, portion in enumerate(portions) for part in parts.get(n, [portion])]


def _started(client: Any, work: Callable[[Corpus], object], portions: list[Corpus]) -> list[Any]:
    """As a task's result, `work` goes to each worker once, and again if that worker is new."""
    job = client.submit(_unpack, pickle.dumps(work), __version__, pure=False)
    return list(client.map(_run, [job] * len(portions), portions, pure=False))


def _unpack(work: bytes, version: str) -> Any:
    if version != __version__:
        raise ClusterError(f"A worker has tokstage {__version__}, not {version}. Install the same.")
    return pickle.loads(work)


def _run(work: Callable[[Corpus], Result], portion: Corpus) -> Result:
    return work(portion)


@contextmanager
def _silenced() -> Iterator[None]:
    """Dask logs the failures that it also raises."""
    with suppress(ImportError):
        import distributed  # noqa: F401 - this sets its logger's level

    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError(
            f"--scheduler needs Dask. {how_to_install('dask', 'distributed')}"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address}. Start one with `dask scheduler`, "
            "and give its address, such as tcp://host:8786."
        ) from error
    try:
        with client, client.as_current():
            yield client
    except TokstageError:
        raise
    except Exception as error:
        raise ClusterError(
            f"The cluster at {address} failed: {type(error).__name__}: {error}. Check that the "
            "scheduler and every worker run, and have this tokstage installed."
        ) from error


def _wait(client: Any, final: Any, unread: dict[Any, int], progress: Progress | None) -> None:
    """Lets go of each finished portion, so that the cluster can free it once it is merged."""
    from distributed import wait

    total, last_seen = sum(unread.values()), time.monotonic()
    while not final.done():
        with suppress(TimeoutError):
            wait(final, timeout=_POLL_SECONDS)
        for future in [future for future in unread if future.done()]:
            del unread[future]
        if progress:
            progress(total - sum(unread.values()), total)
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > IDLE_SECONDS:
            raise ClusterError(
                "The scheduler has no workers. Start some with `dask worker ADDRESS`."
            )
