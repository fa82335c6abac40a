"""No command holds a file open for each shard."""

import resource
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import write_chats
from tokstage import Shards, Store, Tokenizer, audit, write_shards


@pytest.fixture
def tok():
    """Its chats are in more shards than this process may now open."""
    chats = write_chats()
    specials = ["<|im_start|>", "<|im_end|>"]
    tok = Tokenizer.load(Store.build("a.db", chats, specials=specials, chat_template="chatml"))
    write_shards(tok, chats, out="many", shard_tokens=10, chat_template="chatml", loss_mask=True)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = len(list(Path("/dev/fd").iterdir())) + 40
    assert len(list(Path("many").glob("*.npy"))) > most
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, usual[1]))
    yield tok
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def test_they_are_audited(tok):
    assert audit(tok, "many").documents == 60


def test_they_are_encoded_again(tok):
    again, first = write_shards(tok, "many", out="again"), Shards.open("many", tok)
    assert again.arrays()[0].tolist() == [id for ids in first.arrays() for id in ids]
    assert again.masks()[0].tolist() == [each for mask in first.masks() for each in mask]


def test_they_are_cut_into_windows(tok):
    whole = np.concatenate([np.load(path) for path in sorted(Path("many").glob("*.npy"))])
    (window,) = Shards.open("many", tok).windows(len(whole))
    assert window["input_ids"].tolist() == whole.tolist()
