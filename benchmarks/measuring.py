"""Takes timings in turns, so that noise falls on every contender alike, and prints tables."""

import compileall
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np

import tokstage

Result = TypeVar("Result")
Pairs = Sequence[tuple[float, float]]

# So that one contender's threads and freed memory do not weigh on the next.
_SETTLE_SECONDS = 0.05
_RUN_ONCE_SECONDS = 60
# A child starts with its parent's peak memory, so a small process launches the one measured.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:.0f} MiB"


def process_cost(*arguments: object, python: str = sys.executable) -> Cost:
    """The cost of `python ARGUMENTS` as a whole process."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, python, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


@cache
def _compile_package() -> None:
    """As pip has compiled each peer. An editable install may have no bytecode."""
    compileall.compile_dir(Path(tokstage.__file__).parent, quiet=1)


def command_cost(*arguments: object) -> Cost:
    _compile_package()
    return process_cost("-c", "from tokstage.commands import main; main()", *arguments)


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result  # freeing it is not part of the work
    return elapsed


def in_turns(trials: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in trials}
    waiting = dict(trials)
    for _ in range(rounds):
        for name, trial in list(waiting.items()):
            time.sleep(_SETTLE_SECONDS)
            start = time.perf_counter()
            results[name].append(trial())
            if time.perf_counter() - start > _RUN_ONCE_SECONDS:
                del waiting[name]
    return results


def median_seconds(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    return {name: median(times) for name, times in in_turns(trials, rounds).items()}


def median_costs(trials: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    return {
        name: Cost(*map(median, zip(*costs, strict=True)))
        for name, costs in in_turns(trials, rounds).items()
    }


def ratio_of_rates(own: Pairs, baseline: Pairs) -> str:
    """With its 95% interval. Each has a pair for each case, such as its bytes and its seconds."""
    cases = np.array([own, baseline])
    resamples = np.random.default_rng(0).integers(len(own), size=(2000, len(own)))
    amounts, units = cases[:, [range(len(own)), *resamples]].sum(2).transpose(2, 0, 1)
    ratio, *resampled = np.divide(*(amounts / units))
    return "{:.2f} ({:.2f} to {:.2f})".format(ratio, *np.quantile(resampled, [0.025, 0.975]))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
