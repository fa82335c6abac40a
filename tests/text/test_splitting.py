import runpy

import pytest
from hypothesis import given

from tests.support import ROOT, case, counts_of, texts, units_of
from tokstage.profiles.exact import EXACT
from tokstage.text.splitting import Spacing


@pytest.mark.parametrize(
    "example", case("exact.json")["units"], ids=lambda e: ascii(e["text"][:20])
)
def test_every_engine_finds_the_known_units(engine, example):
    expected = list(map(tuple, example["units"]))
    assert list(EXACT.scheme.units(example["text"])) == expected
    assert sorted(units_of(counts_of(example["text"])).elements()) == sorted(expected)


@pytest.mark.parametrize("text", ["किताब", "น้ำ", "e\u0301", "❤️", "🧑\u200d🌾", "a\U0001e4d0b"])
def test_marks_joiners_and_new_letters_stay_in_their_unit(engine, text):
    assert [unit for unit, _ in units_of(counts_of(text))] == [text]


@given(texts)
def test_units_and_implied_spaces_give_the_text_back(text):
    spacing = Spacing()
    written = [
        (spacing.start_word() if starts_word else "") + spacing.write(unit)
        for unit, starts_word in EXACT.scheme.units(text)
    ]
    assert "".join(written) == text


def test_the_unicode_table_is_what_its_generator_writes():
    script = runpy.run_path(ROOT / ".ci/make_unicode.py")
    if not script["has_unicode_17"]():
        pytest.skip("the installed regex does not carry Unicode 17.0")
    assert (ROOT / "tokstage/text/unicode_17.py").read_text() == script["table_source"]()
