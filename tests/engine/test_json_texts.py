"""The C engine's reading of JSON Lines, against Python's own parser."""

import pytest

from tokstage.engine import engine_named
from tokstage.engine.reference import REFERENCE

LINE = r'{"a": [-1.5e+3, true, {"b": null}], "text": "a longer one \ud83e\udd89\u00e9\n", "c": 0}'


def texts_in(block):
    return engine_named("c").json_texts(block, b"text")


def test_after_any_small_damage_it_agrees_with_python_or_gives_up():
    signs = ["", *'{}[]",:\\/ \t\r\n\0\x1f-+.019eEudn']
    read = 0
    for at in range(len(LINE) + 1):
        edits = [LINE[:at] + sign + LINE[at + gone :] for sign in signs for gone in (0, 1)]
        for block in map(str.encode, [LINE[:at], *edits]):
            if (found := texts_in(block)) is not None:
                assert found == REFERENCE.json_texts(block, b"text"), block
                read += 1
    assert read > 500


@pytest.mark.parametrize("other", ["[" * 100_000, "[" * 40 + "]" * 40, "9" * 5000, '0, "text": ""'])
def test_it_gives_up_on_depth_long_numbers_and_a_repeated_key(other):
    assert texts_in(b'{"text": "a", "b": %b}' % other.encode()) is None
