"""Both paths of the C engine against the Python reference."""

import random
from array import array
from collections import Counter
from functools import cache
from itertools import accumulate
from pkgutil import resolve_name

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    BROKEN,
    FRAGMENTS,
    STORY,
    byte_strings,
    counts_of,
    texts,
    units_of,
    vocabulary_of,
)
from tokstage.counts.counts import Counts, merge_tallies
from tokstage.engine import engine_named
from tokstage.engine.codec import Codec
from tokstage.engine.reference import REFERENCE
from tokstage.profiles.exact import EXACT
from tokstage.profiles.literal import LITERAL
from tokstage.profiles.mse_glm import MSE_GLM
from tokstage.profiles.registry import PROFILES

pytestmark = pytest.mark.parametrize("path", ["c", "portable"])


def jumble(seed, fragments, length):
    return random.Random(seed).choices(fragments, k=length)


KNOWN = "".join(jumble(0, [each for each in FRAGMENTS if each not in "ж🦉タ"], 3000)) + STORY
VARIANTS = {
    "two stages": {"vocab_size": 400},
    "byte fallback": {"vocab_size": 700, "byte_fallback": True, "specials": ["<|x|>"]},
    "mse-glm": {"words": 40, "profile": MSE_GLM},
    "three stages": {"vocab_size": 900, "stages": 3},
    "three stages, bytes": {"vocab_size": 420, "stages": 3, "byte_fallback": True},
    "literal": {"vocab_size": 900, "profile": LITERAL, "free": True, "max_token_bytes": 128},
}
variants = pytest.mark.parametrize("variant", VARIANTS)
profiles = pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)


@cache
def vocabulary(variant):
    return vocabulary_of(KNOWN, **VARIANTS[variant])


@cache
def encoder(engine, variant):
    lost = []
    words = vocabulary(variant)
    return resolve_name(words.profile.codec)(words, lost.extend, engine), lost


def encoded(engine, variant, data, **keywords):
    documents, lost = encoder(engine, variant)
    lost.clear()
    return [id for ids, _ in documents.encode([[data]], **keywords) for id in ids], Counter(lost)


def matchers(path, recipes):
    parts, ends = [part for recipe in recipes for part in recipe], accumulate(map(len, recipes))
    columns = [array("I", column) for column in (parts, ends, range(10, 10 + len(recipes)))]
    return engine_named(path).matcher(*columns), REFERENCE.matcher(*columns)


def drained(engine, profile, data):
    counter = engine.counter(profile.scheme)
    counter.add([data])
    blocks, characters = counter.drain()
    assert counter.drain() == ([], {})
    return b"".join(blocks), characters


@profiles
@given(data=byte_strings)
def test_counts_are_equal(path, profile, data):
    assert drained(engine_named(path), profile, data) == drained(REFERENCE, profile, data)


@given(st.lists(texts, max_size=4), st.integers(1, 200), st.integers(1, 4))
def test_counts_do_not_depend_on_chunks_or_threads(path, monkeypatch, documents, size, threads):
    monkeypatch.setenv("TOKSTAGE_ENGINE", path)
    counts = counts_of(*documents, threads=threads, chunk_size=size)
    assert units_of(counts) == Counter(
        unit for text in documents for unit in EXACT.scheme.units(text)
    )
    assert counts.characters == Counter("".join(documents))


@variants
@given(data=byte_strings, size=st.integers(1, 1000), threads=st.integers(1, 4))
def test_ids_and_losses_are_equal_for_any_chunks_and_threads(path, variant, data, size, threads):
    found = encoded(engine_named(path), variant, data, chunk_size=size, threads=threads)
    assert found == encoded(REFERENCE, variant, data)


@variants
def test_long_texts_are_equal_at_every_alignment(path, variant):
    body = b"".join(jumble(1, [each.encode() for each in FRAGMENTS] + BROKEN, 700))
    body += b"y" * 5000 + "東".encode() * 2000 + b" a" * 3000
    profile = vocabulary(variant).profile
    for shift in range(0, 66, 5):
        data = b"-" * shift + body
        assert encoded(engine_named(path), variant, data) == encoded(REFERENCE, variant, data)
        assert drained(engine_named(path), profile, data) == drained(REFERENCE, profile, data)


@variants
def test_every_length_around_a_block_and_a_window_is_equal(path, variant):
    for length in [*range(140), *range(4088, 4104)]:
        for ending in (b"a", b"' ", "’".encode(), b", b"):
            data = (b"it's the " * 500)[:length] + ending
            assert encoded(engine_named(path), variant, data) == encoded(REFERENCE, variant, data)


@variants
@given(data=st.data(), show=st.booleans(), replace=st.booleans())
def test_any_ids_decode_equally(path, variant, data, show, replace):
    words = vocabulary(variant)
    byte_ids = words.byte_ids
    characters = [[byte_ids[byte] for byte in each.encode()] for each in "é\u0301東🦉" if byte_ids]
    single = st.integers(0, len(words) - 1) | st.integers(0, 30)
    groups = st.lists(st.lists(single, max_size=3) | st.sampled_from([[4], *characters]))
    ids = array("I", [id for group in data.draw(groups) for id in group])
    found = engine_named(path).decoder(words).decode(ids, show, replace)
    assert found == REFERENCE.decoder(words).decode(ids, show, replace)


def test_a_character_of_bytes_decodes_wherever_the_first_guess_at_the_size_ends(path):
    """The C engine first allows ten bytes for each ID, and these words need more."""
    word = "internationalization"
    words = vocabulary_of(f"{word} {word},", byte_fallback=True)
    encode, decode = (
        REFERENCE.encoder(words, print).encode,
        engine_named(path).decoder(words).decode,
    )
    for commas in range(25):
        for before in range(200, 220):
            text = " ".join([word] * before) + "," * commas + "🦉" + " ".join([word] * 200)
            assert decode(array("I", encode(text)), False, True) == text.encode()


@given(
    st.lists(st.lists(st.integers(1, 3), min_size=2, max_size=9), max_size=30),
    st.lists(st.integers(0, 3), max_size=40),
    st.sampled_from([1, 70]),
)
def test_longest_matches_are_equal(path, recipes, ids, repeats):
    native, reference = matchers(path, recipes)
    ids = array("I", ids * repeats)
    assert native.replace(ids) == reference.replace(ids)


def test_longest_matches_are_equal_at_every_length_around_a_tile(path):
    recipes = [(1, 1, 2), (2, 1), (1,) * 8, (2, 2, 1, 1, 1)]
    native, reference = matchers(path, recipes)
    choices = random.Random(0).choices
    for length in [*range(20), *range(500, 540), *range(1020, 1050)]:
        ids = array("I", choices([1, 2], [5, 1], k=length))
        assert native.replace(ids) == reference.replace(ids)


def test_covers_stay_right_when_the_cache_of_them_is_emptied(path):
    """The cache holds 250,000 units. Long ones that recur are found by a shortcut into it."""
    words, recurring = vocabulary("three stages, bytes"), f" {'ab' * 10} {'東' * 9} the "
    text = "".join(f"{n:x}{recurring * (n % 50 == 0)} " for n in range(300_000))
    lines = [text[at : at + 9000] for at in range(0, len(text), 9000)]
    ids, bounds = engine_named(path).encoder(words, print).encode_batch(lines, False, False)
    reference = REFERENCE.encoder(words, print)
    for index in range(len(lines) * 3 // 4, len(lines)):
        assert ids[bounds[index] : bounds[index + 1]].tolist() == reference.encode(lines[index])


@given(st.text("aab", max_size=400), st.integers(1, 300), st.integers(1, 3))
def test_compositions_span_chunk_borders(path, letters, size, threads):
    """Runs of one word keep a chunk out of step with the whole for as long as they last."""
    base = vocabulary_of("aa bb", words=2)  # aa 8, bb 9
    recipes = [(8, 8, 8), (8,) * 8, (9, 8), (8, 9, 9, 8, 8), (9,) * 7]
    words = base.extended([("composition", recipe) for recipe in recipes], 3)
    text = " ".join(letter * 2 for letter in letters + "a" * len(letters))
    stream = Codec(words, print, engine_named(path)).encode(
        [[text.encode()]] * 2, chunk_size=size, threads=threads
    )
    assert [id for ids, _ in stream for id in ids] == REFERENCE.encoder(words, print).encode(
        text
    ) * 2


@given(byte_strings | st.binary())
def test_validation_is_equal(path, data):
    assert engine_named(path).valid_prefix(data) == REFERENCE.valid_prefix(data)


def test_many_distinct_units_merge_across_blocks(path, monkeypatch):
    sides = [[f"w{n}{'x' * (n % 20)}" for n in range(0, 90_000, step)] for step in (2, 3, 7)]
    expected = Counter((word, True) for side in sides for word in side)
    for name in (path, "python"):
        monkeypatch.setenv("TOKSTAGE_ENGINE", name)
        runs = [counts_of(" ".join(side)).units for side in sides]
        assert len(runs[0]) > 1
        merged = units_of(Counts(list(merge_tallies(runs))))
        assert merged == expected
        assert list(merged) == sorted(expected)
