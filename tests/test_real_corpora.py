"""Results on real text, against those of an independent implementation."""

import hashlib
import random
from codecs import BOM_UTF8
from collections import Counter

import numpy as np
import pytest

from tests.support import BARE_FLAGS, case, longest_match
from tokstage import Store, Tokenizer
from tokstage.interop.mse_glm import CharWordTokenizer, stream_word_freq


def digest(ids):
    return {"ids": len(ids), "sha256": hashlib.sha256(np.array(ids, "<u4")).hexdigest()}


@pytest.mark.parametrize("name", case("exact.json")["corpora"])
def test_the_command_line_gives_the_known_ids(cli, corpora, name):
    cli("db", "build", corpora / name / "train", *BARE_FLAGS, "--allow-secrets")
    ids = list(map(int, cli("encode", corpora / name / "test").stdout.split()))
    assert digest(ids) == case("exact.json")["corpora"][name]


@pytest.mark.parametrize("name", case("exact.json")["corpora"])
def test_a_plain_build_gives_back_text_in_every_script(cli, corpora, name):
    cli("db", "build", corpora / name / "train")
    tok = Tokenizer.load("tokstage.db")
    texts = [path.read_bytes() for path in (corpora / "udhr" / "test").iterdir()] + ["🎉".encode()]
    assert (list(map(tok.decode_bytes, tok.encode_batch(texts))) == texts) is True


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


LITERAL_TARGETS = {"novels": 6.0, "docs": 5.1, "code": 5.6, "udhr": 4.0, "zh": 5.3}


@pytest.mark.parametrize("name", LITERAL_TARGETS)
def test_literal_takes_the_longest_match_and_spends_few_ids(corpora, monkeypatch, name):
    store = Store.build("a.db", corpora / name / "train", profile="literal")
    tok = Tokenizer.load(store)
    texts = [p.read_bytes().removeprefix(BOM_UTF8) for p in (corpora / name / "test").iterdir()]
    assert sum(map(len, texts)) / sum(map(len, tok.encode_batch(texts))) >= LITERAL_TARGETS[name]

    data = b"".join(texts)[:2_200_000] + random.Random(0).randbytes(100_000)
    expected = longest_match(tok.token_bytes(), data)
    results = [tok.encode_array(data, threads=threads).tolist() for threads in (1, 2, 5)]
    monkeypatch.setenv("TOKSTAGE_ENGINE", "python")
    results.append(Tokenizer.load(store).encode(data))
    assert [ids == expected for ids in results] == [True] * 4
    assert (tok.decode_bytes(expected) == data) is True
