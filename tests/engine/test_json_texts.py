"""The quick way through JSON Lines gives what Python's parser gives, or gives up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstage.engine import current_engine, engine_named

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.just(-2.5e-7) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.text(), VALUES, VALUES, st.booleans())
def test_any_text_is_found_among_any_fields(text, before, after, is_ascii):
    line = json.dumps({"a": before, "text": text, "b": after}, ensure_ascii=is_ascii).encode()
    for name in ("c", "python"):
        assert engine_named(name).json_texts([line, line], "text") == [text.encode()] * 2


@pytest.mark.parametrize(
    "line",
    [
        *["", '"text"', '["text"]', '{"text": 1}', '{"a": {"text": "x"}}', '[{"text": "x"}]'],
        *['{"text": "x"', '{"text": "x",}', '{"text": "x"} 1', '{"text": "x', '{"text" "x"}'],
        *[r'{"text": "\ud800"}', r'{"text": "\udc00\udc00"}', r'{"text": "\x"}', '{"text": "\t"}'],
        *[f'{{"text": "x", "n": {n}}}' for n in ("01", "1.", "-", "1e", "nul", "[1 2]", "[" * 999)],
    ],
)
def test_it_gives_up_on_anything_else(engine, line):
    assert current_engine().json_texts([b'{"text": "a"}', line.encode()], "text") is None
