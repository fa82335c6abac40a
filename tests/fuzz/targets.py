"""What the fuzzer runs. Each target takes any bytes, and has seeds that reach its depths."""

import struct
from array import array
from contextlib import suppress
from functools import cache

from tests.engine.test_longest import BYTES, pool_and_passages
from tests.engine.test_twins import VARIANTS, drained, encoded, vocabulary
from tests.support import BROKEN, FRAGMENTS, PLAYING, STORY, literal_with, vocabulary_of
from tokstage.engine import engine_named
from tokstage.engine.interface import Search
from tokstage.engine.reference import REFERENCE
from tokstage.errors import VocabularyError
from tokstage.formats import mse_glm_json, vocabulary_file
from tokstage.text.profile import MSE_GLM

NAMES = list(VARIANTS)


def engines():
    return engine_named("c"), engine_named("portable")


def splitter(data):
    """The first three bytes choose the vocabulary, the chunk size and the alignment."""
    choice, size, shift = data[:3].ljust(3)
    variant, text = NAMES[choice % len(NAMES)], b"a " * (2030 if shift == 255 else 0) + data[3:]
    profile = vocabulary(variant).profile
    ids, counts = encoded(REFERENCE, variant, text), drained(REFERENCE, profile, text)
    for engine in engines():
        assert encoded(engine, variant, text, chunk_size=8 * size or 1 << 20) == ids
        counter = engine.counter(profile.scheme)
        counter.add([text])
        blocks, characters = counter.drain()
        assert (b"".join(blocks), characters) == counts
        assert engine.valid_prefix(text) == REFERENCE.valid_prefix(text)


def longest(data):
    """The lines before an empty one are strings, and every second of them is chosen."""
    head, _, text = data.partition(b"\n\n")
    strings = [line[:128] for line in head.replace(b"\xff", b"").split(b"\n") if len(line) > 1]
    text *= 1 + 5000 // max(len(text), 50) if len(head) % 8 == 0 else 1
    native = engine_named("c")
    ours, theirs = (engine.finder(BYTES + strings) for engine in (native, REFERENCE))
    assert (ours.longest(text), ours.cover(text)) == (theirs.longest(text), theirs.cover(text))
    pool, passages, _ = pool_and_passages(native, strings, strings[::2], [text[:300]])
    assert native.weigh(pool, passages) == REFERENCE.weigh(pool, passages)
    search = Search(array("I", [*ours.cover(text[:300]), 0]), None, 8, 2, 16)
    assert native.find_sequences(search, 1, 2) == REFERENCE.find_sequences(search, 1, 2)


@cache
def _decoders(variant):
    return [engine.decoder(vocabulary(variant)) for engine in (REFERENCE, engine_named("c"))]


@cache
def _longest_token(variant):
    words = vocabulary(variant)
    return max(range(len(words)), key=lambda id: len(words.text(id).encode()))


def decoder(data):
    choice, flags = data[:2].ljust(2)
    variant = NAMES[choice % len(NAMES)]
    words = vocabulary(variant)
    numbers = struct.unpack_from(f"<{max(len(data) - 2, 0) // 2}H", data.ljust(2), 2)
    # Long tokens take the text past the C engine's first guess at its size.
    ids, results = array("I", [_longest_token(variant)] * (flags >> 2)), []
    ids.extend(number % (len(words) + 1) for number in numbers)
    for each in _decoders(variant):
        try:
            results.append(each.decode(ids, bool(flags & 1), bool(flags & 2)))
        except IndexError:
            results.append(None)
    assert results[0] == results[1]


def works_on_both_engines(words):
    text, every_id = (
        STORY + "".join(map(words.text, range(len(words)))),
        array("I", range(len(words))),
    )
    results = [
        (
            engine.encoder(words, len).encode(text),
            engine.decoder(words).decode(every_id, True, True),
        )
        for engine in (REFERENCE, *engines())
    ]
    assert results[0] == results[1] == results[2]


def parsed(format, data):
    with suppress(VocabularyError):
        return format.parse(data.decode(errors="replace"), "file")


def vocabulary_lines(data):
    if words := parsed(vocabulary_file, data):
        assert vocabulary_file.parse(vocabulary_file.serialize(words).decode(), "file") == words
        works_on_both_engines(words)


def mse_glm(data):
    if saved := parsed(mse_glm_json, data):
        assert mse_glm_json.parse(mse_glm_json.serialize(*saved).decode(), "file") == saved
        works_on_both_engines(saved.vocabulary)


def _seeds():
    small = vocabulary_of("ox ox", specials=["<s>"]).extended([("composition", (9, 4, 7))], 3, "b")
    lossy = vocabulary_of("Ox, yak's", profile=MSE_GLM).extended([("char", "e"), ("word", "ee")], 2)
    nested = literal_with("ab", "é").extended(
        [("composition", (262, 261)), ("composition", (263, 262))], 3
    )
    texts = [STORY.encode(), b"a".join(BROKEN)]
    texts += ["".join(FRAGMENTS[at::5]).encode() for at in range(5)]
    choices = range(len(NAMES))
    owl = list(map(vocabulary(NAMES[1]).ids_of("byte").get, "🦉".encode()))
    return {
        splitter: [bytes([n, 3, 0]) + text for n in choices for text in texts],
        longest: [b"the\n the\nhe cat\nzz\nzzz\n\n" + text + b"z" * 30 for text in texts],
        decoder: [struct.pack("<BB40H", n, n, *range(0, 400, 10)) for n in choices]
        + [struct.pack("<BB40H", 1, 16, *owl * 10)],
        vocabulary_lines: [
            vocabulary_file.serialize(words)
            for words in (small, lossy, vocabulary_of(PLAYING, stages=3, vocab_size=36), nested)
        ],
        mse_glm: [mse_glm_json.serialize(lossy, 5)],
    }


SEEDS = _seeds()
