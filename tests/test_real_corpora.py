"""Results on real text, against those of an independent implementation."""

import hashlib

import numpy as np
import pytest

from tests.support import case


def digest(ids):
    return {"ids": len(ids), "sha256": hashlib.sha256(np.array(ids, "<u4")).hexdigest()}


@pytest.mark.parametrize("name", case("exact.json")["corpora"])
def test_the_command_line_gives_the_known_ids(cli, corpora, name):
    cli("db", "build", corpora / name / "train")
    ids = list(map(int, cli("encode", corpora / name / "test").stdout.split()))
    assert digest(ids) == case("exact.json")["corpora"][name]
