"""A program written against a release keeps working. The fixtures are never regenerated."""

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
WITHDRAWN = {
    r"tokstage\.interop\.transformers\.(PromptHealing|grow_embeddings)\b.*": "tokstage.models",
    r"tokstage\.Tokenizer\.(pad|unk|bos|eos)_id is \d": "tok.pad_id",
    r"(diff\(\)|log\(\)\[\]) unpacks as .*": "retired",
}
"""What no user doc showed, each with what the changelog says to use."""


def each(pattern):
    return pytest.mark.parametrize("path", sorted(FIXTURES.glob(pattern)), ids=lambda p: p.name)


@each("release-*.txt")
def test_every_name_flag_and_key_of_a_release_is_still_offered(path):
    promised = set(path.read_text(encoding="utf-8").splitlines())
    offered, changelog = surface(), (ROOT / "docs" / "changelog.md").read_text(encoding="utf-8")
    for default, step in CHANGED_DEFAULTS.items():
        assert f"`{step}`" in changelog
        promised -= {
            f"tokstage db {verb} takes {default} by default" for verb in ("build", "extend")
        }
    for pattern, step in WITHDRAWN.items():
        assert f"`{step}`" in changelog
        promised -= set(filter(re.compile(pattern).fullmatch, promised))
    assert sorted(line for line in promised if offered.isdisjoint(as_lenient_as(line))) == []


def as_lenient_as(line):
    """What requires less still takes every call that it took."""
    name, found, listed = line.partition(" requires (")
    names = listed.removesuffix(")").split(", ")
    fewer = (f"{name}{found}{', '.join(names[:size])})" for size in range(len(names)))
    return [line, *(fewer if found else ())]


@each("release-*-shards")
def test_shards_of_a_release_open_and_are_encoded_again(path):
    vocabulary = FIXTURES / path.name.replace("-shards", ".jsonl")
    old, new = Tokenizer.load(vocabulary, at=1), Tokenizer.load(vocabulary)
    found = [ids.tolist() for ids in Shards.open(path, new).documents()]
    assert found == [old.encode(PLAYING), old.encode(STORY)]
    again = write_shards(new, path, out="again").documents()
    assert list(map(new.decode, again)) == list(map(old.decode, found))
