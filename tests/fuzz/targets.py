"""What the fuzzer runs. Each target takes any bytes, and has seeds that reach its depths."""

import gzip
import io
import json
import struct
import tempfile
from array import array
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyarrow
import pyarrow.parquet
from typer.main import get_command

from tests.engine.test_longest import BYTES, pool_and_passages
from tests.engine.test_twins import VARIANTS, encoded, vocabulary
from tests.profiles.adopted import tiny
from tests.support import BROKEN, FRAGMENTS, PLAYING, STORY, literal_with, vocabulary_of
from tokstage import Store, Tokenizer
from tokstage.commands.app import app
from tokstage.commands.flags import read_config
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Reader
from tokstage.engine import engine_named
from tokstage.engine.interface import Search, Shape
from tokstage.engine.reference import REFERENCE
from tokstage.errors import CorpusError, OptionError, VocabularyError
from tokstage.formats import vocabulary_file
from tokstage.options import Reading
from tokstage.profiles.adopted.adopting import original_of
from tokstage.profiles.adopted.original import checked_original
from tokstage.profiles.literal import LITERAL
from tokstage.profiles.literal.candidates import slices_of
from tokstage.profiles.mse_glm import MSE_GLM, json_file
from tokstage.profiles.registry import PROFILES
from tokstage.vocabulary import empty_vocabulary
from tokstage.vocabulary.validation import first_fault

NAMES = list(VARIANTS)
FORMATS = ["text", "jsonl", "json", "csv", "tsv-unquoted", "jsonl", "parquet", "arrow"]


def engines():
    return engine_named("c"), engine_named("portable")


def splitter(data):
    """The first three bytes choose the vocabulary, the chunk size and the alignment."""
    choice, size, shift = data[:3].ljust(3)
    variant, text = NAMES[choice % len(NAMES)], b"a " * (2030 if shift == 255 else 0) + data[3:]
    ids = encoded(REFERENCE, variant, text)
    for engine in engines():
        # Small chunks are slow, and so is emptying a counter, so only some inputs take either.
        assert (
            encoded(
                engine, variant, text, chunk_size=8 * size if shift % 8 == 1 and size else 1 << 20
            )
            == ids
        )
        assert engine.valid_prefix(text) == REFERENCE.valid_prefix(text)
        assert sorted(engine.secrets([text])) == sorted(REFERENCE.secrets([text]))
    if shift % 32 == 31:
        counted = [_counted(engine, variant, text) for engine in (REFERENCE, *engines())]
        assert counted[0] == counted[1] == counted[2]


@cache
def _counter(engine, variant):
    return engine.counter(vocabulary(variant).scheme)


def _counted(engine, variant, text):
    _counter(engine, variant).add([text])
    blocks, characters = _counter(engine, variant).drain()
    return b"".join(blocks), characters


def learner(data):
    """The first byte chooses the rules, and each line is a document."""
    texts, flags = data[1:400].decode(errors="ignore").split("\n") * 2, data[:1].ljust(1)[0]
    rules = {
        "free": bool(flags & 1),
        "stages": 2 + flags // 2 % 2,
        "min_documents": 1 + flags // 4 % 2,
    }
    words = vocabulary_of(*texts, profile=LITERAL, digits=1, vocab_size=262 + flags // 8, **rules)
    assert first_fault(empty_vocabulary(LITERAL), words.entries(), words.stages) is None
    assert len(words) <= 262 + flags // 8
    works_on_both_engines(words)


def readers(data):
    """The first byte chooses the format. Whatever is read is UTF-8, or the error is ours."""
    choice = data[:1].ljust(1)[0]
    options = {"errors": ("strict", "replace", "skip")[choice // 8 % 3]}
    options |= {"field": ["text", "a.b"], "normalize": "nfc"} if choice & 128 else {}
    reading = Reading(input_format=FORMATS[choice % len(FORMATS)], **options)
    with tempfile.NamedTemporaryFile() as file:
        file.write(data[1:])
        file.flush()
        try:
            documents = Reader(find_corpus(file.name, reading)).documents()
            texts = [b"".join(blocks) for blocks in documents]
        except CorpusError:
            return
    assert all(text.decode(errors="ignore").encode() == text for text in texts)


def _records():
    chat = [{"role": "user", "content": [{"type": "text", "text": "é"}]}]
    records = [{"text": "ox", "a": {"b": chat}}, {"text": None, "a": {"b": []}}]
    table, parquet, arrow = pyarrow.Table.from_pylist(records), io.BytesIO(), io.BytesIO()
    pyarrow.parquet.write_table(table, parquet, store_schema=False)
    with pyarrow.ipc.new_stream(arrow, table.schema) as writer:
        writer.write_table(table)
    lines, rows = (
        "\n".join(map(json.dumps, records)).encode(),
        b'title\ntext,a.b\n"o\nx",e\xcc\x81\n',
    )
    files = [
        STORY.encode("utf-16"),
        gzip.compress(lines, mtime=0),
        json.dumps(records, indent=1).encode(),
    ]
    files += [rows, rows.replace(b",", b"\t"), lines, parquet.getvalue(), arrow.getvalue()]
    return [bytes([n + more]) + file for n, file in enumerate(files) for more in (0, 16, 128)]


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
    shape, slices = Shape("a", 64, 3, len(text) % 2 == 0, len(text) % 3 == 0), slices_of(strings)
    assert native.shaped(shape, slices) == REFERENCE.shaped(shape, slices)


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


def parsed(format, data, *arguments):
    with suppress(VocabularyError):
        return format.parse(data.decode(errors="replace"), "file", *arguments)


def vocabulary_lines(data):
    if words := parsed(vocabulary_file, data, PROFILES.get):
        text = vocabulary_file.serialize(words).decode()
        assert vocabulary_file.parse(text, "file", PROFILES.get) == words
        works_on_both_engines(words)


def mse_glm(data):
    if saved := parsed(json_file, data):
        assert (
            json_file.parse(
                json_file.serialize(saved.vocabulary, saved.word_limit).decode(), "file"
            )
            == saved
        )
        works_on_both_engines(saved.vocabulary)


def tokenizer_json(data):
    try:
        original = original_of(json.loads(data), {}.get)
    except (RecursionError, ValueError, VocabularyError):
        return
    assert checked_original(json.loads(original.serialize())).names == original.names


def toml(data):
    with tempfile.NamedTemporaryFile() as file, suppress(OptionError):
        file.write(data)
        file.flush()
        values = read_config(Path(file.name), _build_parameters())
        assert values.keys() <= {each.name for each in _build_parameters()}


@cache
def _build_parameters():
    return get_command(app).commands["db"].commands["build"].params


def _adopted_files():
    """A tokenizer.json, and the vocabulary file of a store that grew from it."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store.adopt(Path(folder, "a.db"), tiny.saved("llama-bpe", Path(folder, "model")))
        store.extend(texts=[tiny.NEW_TEXT * 2, tiny.NEW_TEXT], add=20)
        store.retire(ids=[store.info().vocab_size - 1])
        store.export(Path(folder, "a.jsonl"))
        return [Path(folder, name).read_bytes() for name in ("model/tokenizer.json", "a.jsonl")]


def adopted_lines(data):
    if words := parsed(vocabulary_file, data, PROFILES.get):
        text = vocabulary_file.serialize(words).decode()
        assert vocabulary_file.parse(text, "file", PROFILES.get) == words
        tok = Tokenizer(words)
        assert tok.decode(tok.encode("the tty")) == "the tty"


def _seeds():
    original, adopted = _adopted_files()
    small = vocabulary_of("ox ox", specials=["<s>"]).extended([("composition", (9, 4, 7))], 3, "b")
    lossy = vocabulary_of("Ox, yak's", profile=MSE_GLM).extended([("char", "e"), ("word", "ee")], 2)
    nested = literal_with("ab", "é").extended(
        [("composition", (262, 261)), ("composition", (263, 262))], 3
    )
    texts = [STORY.encode(), b"a".join(BROKEN)]
    texts += ["".join(FRAGMENTS[at::5]).encode() for at in range(5)]
    choices = range(len(NAMES))
    owl = list(map(vocabulary(NAMES[1]).byte_ids.get, "🦉".encode()))
    return {
        splitter: [
            bytes([n, 3, (0, 1, 31)[len(text) % 3]]) + text for n in choices for text in texts
        ],
        learner: [bytes([flags]) + texts[n] for n, flags in enumerate((250, 101, 87, 254))],
        readers: _records(),
        longest: [b"the\n the\nhe cat\nzz\nzzz\n\n" + text + b"z" * 30 for text in texts],
        decoder: [struct.pack("<BB40H", n, n, *range(0, 400, 10)) for n in choices]
        + [struct.pack("<BB40H", 1, 16, *owl * 10)],
        vocabulary_lines: [
            vocabulary_file.serialize(words)
            for words in (small, lossy, vocabulary_of(PLAYING, stages=3, vocab_size=36), nested)
        ],
        tokenizer_json: [original],
        adopted_lines: [adopted],
        toml: [b'corpus = ["a"]\nvocab-size = 9\nfree = true\n[weight]\n"*.py" = 2.5\n'],
        mse_glm: [json_file.serialize(lossy, 5)],
    }


SEEDS = _seeds()
