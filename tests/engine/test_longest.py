"""The search tree and the learner's passes: C against the reference, and both against paper."""

import random
import struct
import sys
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import literal_with, longest_match
from tokstage.engine import current_engine, engine_named
from tokstage.engine.codec import codec_for
from tokstage.engine.interface import Passages, Pool, Search, Shape, Slices
from tokstage.engine.reference import REFERENCE
from tokstage.errors import VocabularyError
from tokstage.profiles.literal.candidates import slices_of

BYTES = [bytes([byte]) for byte in range(256)]
words = st.lists(st.text("ab\0", min_size=2, max_size=9).map(str.encode), max_size=40)
kernels = pytest.mark.parametrize("kernel", ["c", "portable"])


def ids(*values):
    return array("I", values)


def pool_and_passages(engine, strings, chosen, texts):
    """Passage i has the weight i + 1."""
    strings = BYTES + list(dict.fromkeys(strings))
    finder, index = engine.finder(strings), {string: n for n, string in enumerate(strings)}
    shorter = [finder.cover(string[:-1] or string)[0] for string in strings]
    flags = [len(string) == 1 or string in chosen for string in strings]
    data = b"".join(text + b"\xff" for text in texts)
    ends = [at + 1 for at, byte in enumerate(data) if byte == 255]
    pool = Pool(ids(*map(len, strings)), ids(*shorter), ids(*flags))
    return pool, Passages(finder.longest(data), ids(*ends), ids(*range(1, len(ends) + 1))), index


@kernels
@given(words, st.text("aab\0", max_size=300).map(str.encode), st.sampled_from([1, 1, 40]))
def test_the_longest_strings_are_equal(kernel, strings, text, repeats):
    native, reference = (e.finder(BYTES + strings) for e in (engine_named(kernel), REFERENCE))
    assert native.longest(text * repeats) == reference.longest(text * repeats)
    assert native.cover(text * repeats) == reference.cover(text * repeats)


def test_the_longest_tokens_match_at_every_length_around_a_tile():
    strings = [*BYTES, b"z" * 128, b"z" * 127 + b"y", b"y" + b"z" * 126, b"zz", b"zy"]
    finder, draw = engine_named("c").finder(strings), random.Random(0)
    for length in [*range(300), *range(32_638, 32_643), *range(32_766, 32_771), 65_408, 70_000]:
        text = bytes(draw.choices(b"zy", [150, 1], k=length))
        assert finder.cover(text).tolist() == longest_match(strings, text)
    assert finder.longest(b"z" * 70_000).tolist() == [256] * 69_873 + [259] * 126 + [ord("z")]


@kernels
def test_many_strings_of_any_bytes_all_find_a_place(kernel):
    draw, edges = random.Random(0), [0, 1, 127, 128, 129, 254]
    short = (bytes(draw.choices(range(255), k=draw.randrange(2, 5))) for _ in range(40_000))
    alike = (bytes(draw.choices(edges, k=draw.randrange(2, 12))) for _ in range(40_000))
    strings = sorted({*BYTES, *short, *alike}, key=lambda string: string[::-1])
    text = b"".join(draw.choices([*strings, *[b"\xff"] * 2000], k=20_000))
    finder = engine_named(kernel).finder(strings)
    assert finder.cover(text).tolist() == longest_match(strings, text)
    assert finder.longest(text[:9000]) == REFERENCE.finder(strings).longest(text[:9000])


def test_text_of_the_byte_that_pads_a_tile_is_covered_like_any_other():
    finder = engine_named("c").finder([*BYTES, b"ab"])
    for length in (1, 17, 40, 32_768, 32_769):
        assert finder.cover(b"ab" + b"\xff" * length).tolist() == [256] + [255] * length


@pytest.mark.parametrize("strings", [BYTES[1:], [*BYTES[1:], b"a\0"], []])
def test_a_finder_needs_every_byte(engine, strings):
    with pytest.raises(ValueError, match="a byte has no string"):
        current_engine().finder(strings)


@pytest.mark.parametrize("string", [b"a" * 129, b"a\xff", b"\xffa"])
def test_a_finder_refuses_what_no_token_can_be(engine, string):
    with pytest.raises(ValueError, match="too long or bad"):
        current_engine().finder([*BYTES, string])


def test_more_strings_than_a_tree_holds_are_refused_with_the_way_out():
    draw = random.Random(0)
    strings = [draw.randbytes(64).hex().encode() for _ in range(100_000)]
    with pytest.raises(VocabularyError, match=r"64 MiB .* Ask for fewer IDs"):
        engine_named("c").finder(BYTES + strings)


def test_strings_that_differ_only_at_their_end_fit_a_small_stack():
    """On musl, a thread has 128 KiB."""
    finder, strings = engine_named("c").finder, [b"a" * 127 + byte for byte in BYTES[:40]]
    usual = threading.stack_size(128 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            found = pool.submit(lambda: finder(BYTES + strings).longest(strings[7]))
    finally:
        threading.stack_size(usual)
    assert found.result()[0] == 256 + 7


@given(st.text("zzzzy", max_size=60), st.integers(1, 3000), st.integers(1, 3))
def test_tokens_span_chunk_borders(engine, letters, size, threads):
    """A run of one character keeps a chunk out of step with the whole for as long as it lasts."""
    vocabulary = literal_with("z" * 3, "z" * 7, "yz", "y" * 128)
    data = "".join(letter * 101 for letter in letters).encode()
    stream = codec_for(vocabulary, print).encode(
        [[data]] * 2, chunk_size=size + (500 if engine == "python" else 0), threads=threads
    )
    assert [id for some, _ in stream for id in some] == longest_match(
        vocabulary.token_bytes, data
    ) * 2


def test_weights_match_a_case_worked_out_on_paper(engine):
    """`ab cd` `ab cd` is 4 IDs. `abc` would leave `d`, and so save nothing."""
    strings, texts = [b"ab", b"cd", b"abc", b"abcd"], [b"abcdabcd", b"cd"]
    pool, passages, index = pool_and_passages(current_engine(), strings, {b"ab", b"cd"}, texts)
    rows = list(struct.iter_unpack("4q", current_engine().weigh(pool, passages)))
    assert [rows[index[string]] for string in strings] == [
        (1, 1, 2, 1),
        (1 + 2, 1, 2 + 2, 1 + 2),
        (0, 0, 2, 1),
        (1, 1, 2, 1),
    ]


@given(words, st.lists(st.text("aab\0", max_size=50).map(str.encode), max_size=4), st.randoms())
def test_weights_are_equal(strings, texts, draw):
    chosen = {string for string in strings if draw.random() < 0.5}
    pool, passages, _ = pool_and_passages(REFERENCE, strings, chosen, texts)
    assert engine_named("c").weigh(pool, passages) == REFERENCE.weigh(pool, passages)


def test_sequences_match_a_case_worked_out_on_paper(engine):
    search = Search(ids(1, 2, 3, 0, 1, 2, 1, 2, 3, 0), None, longest=3, floor=2, stretch=4)
    rows = list(struct.iter_unpack("4q", current_engine().find_sequences(search, 0, 1)))
    assert rows == [(0, 2, 3, 2), (0, 3, 2, 2), (1, 2, 2, 2)]


@given(
    st.lists(st.integers(0, 4), max_size=200), st.integers(1, 9), st.integers(1, 4), st.booleans()
)
def test_sequences_are_equal_however_they_are_shared_out(values, longest, number, is_weighted):
    weights = ids(*range(len(values) + 1)) if is_weighted else None
    search = Search(ids(*values, 0), weights, longest, floor=number, stretch=7)
    shares = [engine_named("c").find_sequences(search, n, number) for n in range(number)]
    assert shares == [REFERENCE.find_sequences(search, n, number) for n in range(number)]
    assert b"".join(shares) == REFERENCE.find_sequences(search, 0, 1)


@given(st.lists(st.binary(max_size=9) | st.just(b"ab" * 9000), max_size=9), *[st.booleans()] * 2)
def test_texts_of_a_batch_are_encoded_each_as_if_alone(texts, bos, eos):
    vocabulary = literal_with("ab", "ba", "abab")
    encoder = engine_named("c").encoder(vocabulary, print)
    texts = [*texts, b"a", b"b", b"a\xffb", b"", b"ab"]
    found, bounds = encoder.encode_batch(texts, bos, eos)
    alone = [[2] * bos + encoder.encode(text) + [3] * eos for text in texts]
    assert [found[start:end].tolist() for start, end in pairwise(bounds)] == alone


def test_a_tally_counts_the_ids_below_its_size(engine):
    assert current_engine().tally(ids(2, 0, 2, 4, 9), 4).tolist() == [1, 0, 2, 0]


def test_shapes_match_cases_worked_out_on_paper(engine):
    fit = [" of the", ".\n\n  ", "   ", "é b"]
    unfit = ["", "a b c", "a\nb", "a ", "aü", "a" * 9]
    strings = [*map(str.encode, fit + unfit), b"\xc3"]
    shape = Shape("ü", most_bytes=8, most_words=2, keeps_borders=True, is_one_word=False)
    assert current_engine().shaped(shape, slices_of(strings)) == strings[: len(fit)]


@given(
    st.builds(Shape, st.text("aé"), st.integers(0, 12), st.integers(0, 3)),
    st.text("abé \n\t\u3000", max_size=12).map(str.encode),
)
def test_shaped_strings_are_equal(shape, data):
    places = range(len(data) + 2)
    slices = Slices(data, ids(*[at for at in places for _ in places]), ids(*places) * len(places))
    assert engine_named("c").shaped(shape, slices) == REFERENCE.shaped(shape, slices)


def test_the_c_engine_knows_the_white_space_that_python_does():
    characters = [chr(point) for point in range(sys.maxunicode + 1)]
    slices = slices_of([each.encode(errors="surrogatepass") for each in characters])
    wordless = engine_named("c").shaped(Shape("", 4, 0, False, False), slices)
    assert wordless == [each.encode() for each in characters if each.isspace()]


def test_the_c_engine_refuses_columns_that_would_lead_it_astray():
    native = engine_named("c")
    pool, passages, _ = pool_and_passages(native, [b"ab"], (), [b"ab"])
    for call in (
        lambda: native.weigh(pool._replace(shorter=ids(*range(257))), passages),
        lambda: native.weigh(pool._replace(chosen=ids(*[0] * 257)), passages),
        lambda: native.weigh(pool, passages._replace(ends=ids(4))),
        lambda: native.weigh(pool, passages._replace(longest=ids(257, 0, 0))),
        lambda: native.find_sequences(Search(ids(1, 1), None, 2, 1, 1), 0, 1),
        lambda: native.find_sequences(Search(ids(1, 0), ids(1), 2, 1, 1), 0, 1),
    ):
        with pytest.raises(ValueError, match=r"bad|too"):
            call()
