import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import byte_strings
from tokstage.engine.reference.encoding import read_text
from tokstage.profiles.exact import EXACT
from tokstage.profiles.registry import PROFILES
from tokstage.text.chunks import SplitAt, chunks_of


def blocks_of(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
@given(byte_strings, st.integers(1, 300), st.integers(1, 50))
def test_chunks_have_the_units_of_the_whole_whatever_the_blocks(profile, data, size, block):
    chunks = list(chunks_of(profile.scheme, blocks_of(data, block), size))
    assert chunks == list(chunks_of(profile.scheme, [data], size))
    assert b"".join(chunk.data for chunk in chunks) == data
    units = [unit for chunk in chunks for unit in profile.scheme.units(*read_text(chunk))]
    assert units == list(profile.scheme.units(*read_text(data)))
    assert [bool(chunk.after) for chunk in chunks] == [True] * (len(chunks) - 1) + [False]


@pytest.mark.parametrize("repeated", ["z", "あ", "\u0301", "a'", " ", "'", "\0"])
def test_an_endless_run_is_still_cut_into_small_chunks(repeated):
    chunks = chunks_of(EXACT.scheme, [repeated.encode() * 1000] * 100, 4096)
    assert max(len(chunk.data) for chunk in chunks) <= 4096


@given(st.text("ab<>", max_size=30), st.integers(1, 6))
def test_markers_match_leftmost_and_longest_across_blocks(text, block):
    partition = SplitAt(blocks_of(text.encode(), block), [b"<a", b"<a>b", b"b<"])
    found = [piece for stretch in partition for piece in (b"".join(stretch), partition.marker)]
    assert found == [*re.split(b"(<a>b|<a|b<)", text.encode()), b""]
