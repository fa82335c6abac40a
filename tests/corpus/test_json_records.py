"""The quick way through JSON Lines gives what Python's parser gives, or gives up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstage.corpus.json_records import json_lines

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.just(-2.5e-7) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.text(), VALUES, VALUES, st.booleans())
def test_any_text_is_found_among_any_fields(text, before, after, is_ascii):
    line = json.dumps({"a": before, "text": text, "b": after}, ensure_ascii=is_ascii).encode()
    found = next(json_lines([(line + b"\n") * 2], key="text"))
    assert (found.are_texts, found.values) == (True, [text.encode()] * 2)


@pytest.mark.parametrize(
    "line",
    [
        *["", '"text"', '["text"]', '{"text": 1}', '{"a": {"text": "x"}}', '[{"text": "x"}]'],
        *['{"text": "x"', '{"text": "x",}', '{"text": "x"} 1', '{"text": "x', '{"text" "x"}'],
        *[r'{"text": "\ud800"}', r'{"text": "\udc00\udc00"}', r'{"text": "\x"}', '{"text": "\t"}'],
        *[f'{{"text": "x", "n": {n}}}' for n in ("01", "1.", "-", "1e", "nul", "[1 2]", "[" * 999)],
        *['{"text": "x"} {"text": "y"}', '{"text":\n"x"}'],
    ],
)
def test_it_gives_up_on_anything_else(line):
    assert not next(json_lines([b'{"text": "a"}\n%b\n' % line.encode()], key="text")).are_texts


@pytest.mark.parametrize("key", ['size in "', "a\\b", "a\tb"])
def test_a_key_may_need_escapes(key):
    found = next(json_lines([json.dumps({key: "a"}).encode() + b"\n"], key=key))
    assert (found.are_texts, found.values) == (True, [b"a"])


@pytest.mark.parametrize(("end", "line"), [(b"\n", 3), (b"\r\n", 3), (b"\r", 3), (b"\r\r\n", 5)])
def test_lines_are_numbered_alike_in_good_and_bad_blocks(end, line):
    blocks = [(b'{"text": "a"}' + end) * 2, b"bad" + end]
    numbers = [number for found in json_lines(blocks, key="text") for number in found.numbers]
    assert numbers[2] == line
