"""A program written against a release keeps working. The fixtures are never regenerated."""

import json
import pickle
import re

import pytest

from tests.releases.surface import surface
from tests.support import PLAYING, ROOT, STORY
from tokstage import Shards, Tokenizer, write_shards

FIXTURES = ROOT / "tests" / "fixtures"

CHANGED_DEFAULTS = {
    "--byte-fallback as False": "--no-byte-fallback",
    "--min-count as 1": "--min-count 1",
}
"""Each with the step that gives the old one."""


def each(pattern):
    return pytest.mark.parametrize("path", sorted(FIXTURES.glob(pattern)), ids=lambda p: p.name)


@each("release-*.txt")
def test_every_name_flag_and_key_of_a_release_is_still_offered(path):
    promised = set(path.read_text(encoding="utf-8").splitlines())
    offered = surface()
    for default, step in CHANGED_DEFAULTS.items():
        assert f"`{step}`" in (ROOT / "docs" / "changelog.md").read_text(encoding="utf-8")
        promised -= {
            f"tokstage db {verb} takes {default} by default" for verb in ("build", "extend")
        }
    # What requires nothing any more still takes every call that it took.
    lost = [
        line
        for line in promised - offered
        if re.sub(r"requires .*", "requires ()", line) not in offered
    ]
    assert sorted(lost) == []


@each("release-*.pickle")
def test_tokenizers_pickled_by_a_release_load_and_encode_the_same(engine, path):
    for stem, tokenizer in pickle.loads(path.read_bytes()).items():
        known = json.loads((FIXTURES / f"{stem}.ids.json").read_text())
        ids = known["ids"][tokenizer.fingerprint]
        for copy in (tokenizer, pickle.loads(pickle.dumps(tokenizer))):
            assert copy.encode(known["text"]) == ids
            assert copy.decode(ids) == Tokenizer.load(FIXTURES / f"{stem}.jsonl").decode(ids)


@each("release-*-shards")
def test_shards_of_a_release_open_and_are_encoded_again(path):
    vocabulary = FIXTURES / path.name.replace("-shards", ".jsonl")
    old, new = Tokenizer.load(vocabulary, at=1), Tokenizer.load(vocabulary)
    found = [ids.tolist() for ids in Shards.open(path, new).documents()]
    assert found == [old.encode(PLAYING), old.encode(STORY)]
    again = write_shards(new, path, out="again").documents()
    assert list(map(new.decode, again)) == list(map(old.decode, found))
