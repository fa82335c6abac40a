"""Runs work on several threads. No pool outlives its call, so a fork is always safe."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from tokstage.options import Resources

Task = TypeVar("Task")
Result = TypeVar("Result")

ITEM_OVERHEAD = 64
_MOST_PER_CORE = 4


def thread_count(threads: int | None) -> int:
    """Past a few for each core, more threads would only hold more text in memory."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(Resources(threads=threads).threads or cores, _MOST_PER_CORE * cores)


def batched(
    items: Iterable[Task], size_of: Callable[[Task], int], size: int
) -> Iterator[list[Task]]:
    """Consecutive items in lists of about `size` bytes. Empty items fill a list too.

    >>> list(batched(["a" * 200, "b", "c", "d"], len, 128))[1:]
    [['b', 'c'], ['d']]
    """
    batch: list[Task] = []
    held = 0
    for item in items:
        batch.append(item)
        held += size_of(item) + ITEM_OVERHEAD
        if held >= size:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def map_in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """Like `map`, with at most twice as many tasks under way as there are threads."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if threads == 1 or len(first) < 2:
        yield from map(work, chain(first, tasks))
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    running: deque[Future[Result]] = deque()
    try:
        for task in chain(first, tasks):
            running.append(pool.submit(work, task))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_at_once(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> list[Result]:
    """Like `map`, for results that are all kept. The calling thread is one of the `threads`."""
    helpers = min(threads, len(tasks)) - 1
    if helpers < 1:
        return list(map(work, tasks))
    from concurrent.futures import ThreadPoolExecutor

    waiting, results = iter(list(enumerate(tasks))), {}

    def take_turns() -> None:
        try:
            for index, task in waiting:
                results[index] = work(task)
        finally:
            deque(waiting, maxlen=0)  # a failure leaves the others nothing more to do

    with ThreadPoolExecutor(helpers) as pool:
        running = [pool.submit(take_turns) for _ in range(helpers)]
        take_turns()
    for helper in running:
        helper.result()
    return [results[index] for index in range(len(tasks))]


def alongside(work: Callable[[Task], object], tasks: Iterable[Task]) -> Iterator[Task]:
    """Passes the tasks on, while one more thread does `work` on each in turn. It ends with them."""
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        running: deque[Future[object]] = deque()
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2:
                running.popleft().result()
            yield task
        for rest in running:
            rest.result()
