"""A damaged folder gives the same documents or one message, and never other text."""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.support import STORY
from tokstage import Shards, Tokenizer, write_shards
from tokstage.errors import ShardError

TEXTS = [(STORY * 2)[start:] for start in range(60)]
ODD = [None, -1, 0, 7, 1.5, "", "../a", "float32", [], {}, True]


@pytest.fixture
def tok(store):
    return Tokenizer.load(store)


def written(tok, out="out", **options):
    return write_shards(tok, texts=TEXTS, out=out, **options)


def edit_manifest(change):
    manifest = json.loads(Path("out/manifest.json").read_text())
    change(manifest)
    Path("out/manifest.json").write_text(json.dumps(manifest))


def documents_in(folder, tok):
    shards = Shards.open(folder, tok)
    return [[ids.tolist() for ids in shards.documents(split)] for split in ("train", "val")]


def places_in(value):
    for key in list(value if isinstance(value, dict) else range(len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def damage(draw):
    def change(manifest):
        holder, key = draw.choice(list(places_in(manifest)))
        if draw.random() < 0.4:
            del holder[key]
        else:
            holder[key] = draw.choice(ODD)

    if draw.random() < 0.6:
        return edit_manifest(change)
    path = draw.choice(sorted(Path("out").iterdir()))
    data = path.read_bytes()
    at = draw.randrange(len(data))
    zeroed = (data[:at] + bytes(64) + data[at + 64 :])[: len(data)]
    flipped = data[:at] + bytes([data[at] ^ 1 << draw.randrange(8)]) + data[at + 1 :]
    return path.write_bytes(draw.choice([data[:at], data + b"\0\0", zeroed, flipped]))


@pytest.mark.parametrize("options", [{"shard_tokens": 2000}, {"format": "megatron"}])
def test_random_damage(tok, options):
    written(tok, "whole", val=0.2, **options)
    expected, draw, refused = documents_in("whole", tok), random.Random(0), 0
    for trial in range(150):
        for folder in ("out", "new"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree("whole", "out")
        damage(draw)
        try:
            folder = write_shards(tok, "out", out="new").folder if trial % 3 == 0 else "out"
            assert documents_in(folder, tok) == expected
        except ShardError:
            refused += 1
    assert 75 < refused < 150


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_zeroed_stretch_is_not_encoded_again(tok, has_checksums):
    written(tok)
    if not has_checksums:
        edit_manifest(lambda manifest: manifest["splits"]["train"]["files"][0].pop("crc32"))
    with Path("out/train-000000.npy").open("r+b") as file:
        file.seek(1024)
        file.write(bytes(4096))
    with pytest.raises(ShardError, match=r"train-000000\.npy is damaged"):
        write_shards(tok, "out", out="new")


@pytest.mark.parametrize(("format", "name"), [("megatron", "train.idx"), ("bin", "meta.pkl")])
def test_a_cut_side_file_is_not_called_finished(tok, format, name):
    written(tok, format=format)
    written(tok, format=format)
    Path("out", name).write_bytes(Path("out", name).read_bytes()[:-3])
    with pytest.raises(ShardError, match=f"{name} is missing or has the wrong size"):
        written(tok, format=format)
