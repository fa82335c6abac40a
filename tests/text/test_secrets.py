"""What is shaped like a secret, under every engine."""

import random
from collections import Counter
from string import ascii_letters

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import BROKEN, units_of
from tokstage.counts.counting import CountSpec, count_documents
from tokstage.counts.excluding import cuts_in, holding_secrets
from tokstage.engine import engine_named
from tokstage.engine.reference import REFERENCE
from tokstage.options import Resources
from tokstage.profiles.exact import EXACT

SECRETS = [
    "AKIAIOSFODNN7EXAMPLE",
    "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
    "xKqPzLmWvRtYbNcDfGhJ",
    "hf_" + "thisisnotarealtoken" * 2,
    "sk-ant-this-is-only-an-example",
    "xoxb-example-team-and-user",
    "deadbeefdeadbeef",
    "daffd814-6eba-4d8c-8a91-bc9bbf4aa301",
    "Qz8~kW3pXr7LmT2vB9nYc4.longtail",
    "4111111111111111",
    "4111 1111 1111 1111",
    "3782-822463-10005",
    "6304 0000 0000 0000 000",
    "4012\xa08888\xa08888\xa01881",
    "4000  0566  5566  5556",
    "6011.1111.1111.1117",
    "quillon%40mail.example",
    "a.b+tag@mail.example.org",
    "josé@münchen.example",
    "иван@пример.рф",
]
ORDINARY = [
    "getElementsByTagNameNS",
    "sha256WithRSAEncryption",
    "AbstractSingletonProxyFactoryBean",
    "XMLHttpRequestUpload",
    "PyUnicode_AsUTF8AndSize",
    "glTexImage2DMultisample",
    "hf_hub_download_with_retries",
    "npm_config_user_agent",
    "task-sk-learn-is-a-library",
    "ASIAN_LANGUAGE_SUPPORT",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "/usr/lib/x86_64-linux-gnu/libcrypto",
    "Geschwindigkeitsbegrenzung",
    "4111111111111112",
    "2026-12-30 10:15:00",
    "-" * 70,
    "@pytest.mark.slow",
    "+@app.route",
    "left-pad@1.3.0",
]


def cut_out(text):
    return [
        bytes(each).decode() for cut in cuts_in([text.encode()]).values() for each in cut.secrets
    ]


@pytest.mark.parametrize("frame", ["{}", "use {} now", 'x="{}";', "密钥{}是"])
def test_each_shape_is_cut_out_whole(engine, frame):
    assert [cut_out(frame.format(each)) for each in SECRETS] == [[each] for each in SECRETS]


def test_ordinary_names_and_numbers_are_spared(engine):
    assert holding_secrets(ORDINARY) == set()


def test_a_card_number_is_found_between_other_numbers(engine):
    assert cut_out("in 2026 4111 1111 1111 1111 123") == ["4111 1111 1111 1111"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_short_last_line_of_a_wrapped_key_goes_with_it(line_end):
    line = "".join(random.Random(0).choices(ascii_letters, k=64))
    key = f"{line}{line_end}tailofthekey"
    assert cut_out(f"{key}=={line_end}END") == [key]
    assert cut_out(f"{line}{line_end}then came more") == [line]


def test_few_random_keys_of_twenty_letters_pass_for_names():
    draw = random.Random(0)
    keys = {"".join(draw.choices(ascii_letters, k=20)) for _ in range(20_000)}
    assert len(keys - holding_secrets(list(keys))) < 20


FRAGMENTS = [
    *(
        each.encode()
        for each in (*SECRETS, *ORDINARY, *"@. -_/~%+\n0aZé東", "4111", "0000", "%40", "a" * 120)
    ),
    *BROKEN,
]


@pytest.mark.parametrize("path", ["c", "portable"])
@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.integers(0, 70), st.integers(0, 9))
def test_the_c_engine_finds_what_its_twin_finds(path, fragments, shift, trimmed):
    data = b"".join(fragments)
    draw = random.Random(data)
    borderline = [bytes(draw.choices(b"aeinorstlkxAE7_", k=size)) for size in range(14, 30)]
    texts = [b" " * shift + data, b"", data[trimmed : len(data) - trimmed], *borderline]
    assert sorted(engine_named(path).secrets(texts)) == sorted(REFERENCE.secrets(texts))


@given(
    st.lists(st.sampled_from([*SECRETS, "ox", "Привет", "東京"]), max_size=40), st.integers(64, 300)
)
def test_no_border_between_chunks_lets_a_part_of_a_secret_be_counted(words, size):
    spec, text = CountSpec(EXACT.scheme, cuts_secrets=True), ", ".join(words)
    counts = count_documents([[text.encode()]], spec, Resources(1), size)
    assert {unit for unit, _ in units_of(counts)} <= {"ox", "Привет", "東京", ",", ", "}
    assert counts.characters == Counter(text)
