import subprocess
import sys

import numpy as np
import pytest

from tests.support import STORY, vocabulary_of
from tokstage import Tokenizer

PEAK = """
import re, sys
from tokstage.commands import main
try:
    main()
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def test_a_text_of_many_chunks_gives_the_ids_of_its_parts():
    tok = Tokenizer(vocabulary_of(STORY, words=9))
    text = STORY * 80_000
    expected = np.tile(tok.encode(STORY), 80_000)
    assert np.array_equal(tok.encode_array(text, threads=3), expected)
    assert np.array_equal(tok.encode_batch(["the", text])[1], expected)
    assert tok.decode(expected) == text


@pytest.mark.parametrize("length", [0, 1, 3_000_000])
def test_a_text_of_one_id_a_byte_fits_its_array(length):
    tok = Tokenizer(vocabulary_of("a b", words=0))
    ids = tok.encode_array("ab" * length, bos=True, eos=True, threads=2)
    assert len(ids) > 2 * length
    assert ids.tolist() == tok.encode("ab" * length, bos=True, eos=True)


@pytest.mark.parametrize("stages", [2, 3])
def test_a_large_batch_gives_the_ids_of_each_text(stages):
    tok = Tokenizer(vocabulary_of(STORY * 3, vocab_size=60, stages=stages))
    texts = [STORY * 150, "", STORY[5:] * 90]
    expected = [tok.encode(text, bos=True) for text in texts]
    for index, row in enumerate(tok.encode_batch(texts * 1500, bos=True, threads=2)):
        assert row.tolist() == expected[index % 3]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("character", ["z", "あ"])
@pytest.mark.slow
def test_100_mb_on_one_line_is_never_held_whole(character):
    def peak_kib(size):
        command = [
            sys.executable,
            "-c",
            PEAK,
            "db",
            "build",
            "-",
            "-q",
            "--threads=2",
            f"--db={size}",
        ]
        data = character.encode() * (size // len(character.encode()))
        return int(subprocess.run(command, input=data, capture_output=True, check=True).stderr)

    assert peak_kib(10**8) - peak_kib(10**3) < 60_000
