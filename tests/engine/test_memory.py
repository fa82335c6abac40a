"""Memory that must not grow, measured in a process of its own."""

import os
import subprocess
import sys

import pytest

from tests.support import PLAYING, STORY
from tokstage import Store

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ,
    reason="needs /proc, and an allocator that reuses what is freed",
)

MEASURE = """
import warnings
from tokstage import Tokenizer

warnings.simplefilter("ignore")
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
{}
for round in range(rounds):
    work(round)
before = resident()
for round in range(rounds, 4 * rounds):
    work(round)
print(resident() - before)
"""
ENDLESS_WORDS = """
tok, rounds = Tokenizer.load("a.db"), 8
def work(round):
    tok.encode(" ".join(f"{'play' * (n % 6)}{round}s{n}" for n in range(words)))
"""
LOAD_AND_USE = """
rounds = 300
import pathlib
kept = pathlib.Path("a.db").absolute()  # or its interned parts would come and go, growing a table
def work(round):
    tok, text = Tokenizer.load("a.db"), "the playing é " * 300
    tok.decode(tok.encode(text))
    tok.decode_bytes(tok.encode_batch([text, text.encode()], bos=True)[0])
    for call, bad in ((tok.encode_batch, [text, "\\ud800"]), (tok.decode, [5] * 3000 + [999])):
        try:
            call(bad)
        except ValueError:
            pass
"""


def growth(script, stages):
    Store.build("a.db", texts=[STORY, PLAYING, "0123456789"], stages=stages)
    command = [sys.executable, "-c", "import os" + MEASURE.format(script)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("stages", [2, 3])
@pytest.mark.slow
def test_encoding_endless_distinct_words_does_not_grow_memory(engine, stages):
    words, allowance = (1000, 1 << 20) if engine == "python" else (40_000, 12 << 20)
    assert growth(f"words = {words}" + ENDLESS_WORDS, stages) < allowance


@pytest.mark.parametrize("stages", [2, 3])
@pytest.mark.slow
def test_repeated_loading_encoding_and_failing_leaks_nothing(stages):
    assert growth(LOAD_AND_USE, stages) < 500_000
