"""Results on real text, against those of an independent implementation."""

import hashlib
from collections import Counter

import numpy as np
import pytest

from tests.support import case
from tokstage.interop.mse_glm import CharWordTokenizer, stream_word_freq


def digest(ids):
    return {"ids": len(ids), "sha256": hashlib.sha256(np.array(ids, "<u4")).hexdigest()}


@pytest.mark.parametrize("name", case("exact.json")["corpora"])
def test_the_command_line_gives_the_known_ids(cli, corpora, name):
    cli("db", "build", corpora / name / "train")
    ids = list(map(int, cli("encode", corpora / name / "test").stdout.split()))
    assert digest(ids) == case("exact.json")["corpora"][name]


def test_mse_glm_gives_the_ids_of_the_original_on_the_novels(cli, corpora):
    known, counts = case("mse-glm.json")["novels"], Counter()
    for path in (corpora / "novels/train").iterdir():
        stream_word_freq(path, counts)
    tokenizer = CharWordTokenizer(32_000)
    tokenizer._train_from_word_freq(counts)
    texts = [
        path.read_text(encoding="utf-8") for path in sorted((corpora / "novels/test").iterdir())
    ]
    found = digest([id for text in texts for id in tokenizer.encode(text)])
    assert found == {"ids": known["ids"], "sha256": known["sha256"]}
    assert tokenizer.vocab_size_actual == known["vocab_size_actual"]

    cli("db", "build", corpora / "novels/train", "--profile=mse-glm", "--words=32000")
    built = CharWordTokenizer.load_store("tokstage.db")
    assert (built.chars, built.words) == (tokenizer.chars, tokenizer.words)
