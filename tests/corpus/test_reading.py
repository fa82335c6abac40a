import codecs
import gzip
import os
import random
from pathlib import Path

import pytest

from tokstage.corpus.charsets import with_lf
from tokstage.corpus.file_types import OWN_OUTPUT
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Reader
from tokstage.counts.word_table import read_table
from tokstage.errors import CorpusError
from tokstage.operations.store_api import Store
from tokstage.options import Reading
from tokstage.text.chunks import CHUNK_SIZE

TEXT = "Café “au lait”\r\nпривет 東京 🦉\n"


def read(path, **options):
    reading = Reading(**options)
    documents = Reader(find_corpus(path, reading)).documents()
    return [b"".join(blocks).decode() for blocks in documents]


def saved(data, name="a.txt"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_selects_the_encoding_and_is_dropped(encoding):
    assert read(saved(("\ufeff" + TEXT).encode(encoding))) == [TEXT]


def test_an_explicit_encoding_is_taken_at_its_word():
    assert read(saved(codecs.BOM_UTF8 + b"a"), encoding="utf-8") == ["\ufeffa"]
    assert read(saved(codecs.BOM_UTF16_LE + b"a"), encoding="latin-1") == ["ÿþa"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [
        "plain text, twice over\n",
        "привет, мир " * 5,
        "東京は 高い。\n" * 9,
        "सभी लोग बराबर हैं। " * 9,
    ],
)
def test_wide_text_without_a_mark_is_named_even_in_a_folder(encoding, text):
    saved(text.encode(encoding), "corpus/a.txt")
    with pytest.raises(CorpusError, match=f"{encoding[:6].upper()} .* --encoding {encoding}"):
        read("corpus")
    assert read("corpus", encoding=encoding) == [text]


def test_utf_32_without_a_mark_needs_its_encoding():
    name = saved(TEXT.encode("utf-32-le"))
    with pytest.raises(CorpusError, match="name its --encoding"):
        read(name)
    assert read(name, encoding="utf-32-le") == [TEXT]


@pytest.mark.parametrize("profile", ["exact", "literal"])
def test_an_exported_folder_is_known_by_its_stamp(profile):
    Store.build("a.db", texts=[TEXT], profile=profile).export("corpus", format="transformers")
    saved(b"kept", "corpus/notes.txt")
    assert read("corpus") == ["kept"]
    assert {reason for _, reason in find_corpus("corpus", Reading()).skipped} == {OWN_OUTPUT}


@pytest.mark.parametrize("before", [2, CHUNK_SIZE - 1, CHUNK_SIZE + 5])
@pytest.mark.parametrize("bad", [b"\xfe", b"\xe2\x82", b"\xe2\x82 and more"])
def test_bad_bytes_give_the_file_the_offset_and_the_flags(engine, before, bad):
    name = saved(b"o" * before + bad)
    with pytest.raises(
        CorpusError, match=rf"a.txt .* offset {before}\..*--encoding.*--errors replace"
    ):
        read(name)
    assert read(name, errors="replace")[0][before] == "\ufffd"


def test_the_offset_counts_bytes_in_other_encodings_too():
    with pytest.raises(CorpusError, match="UTF-16-LE at byte offset 6"):
        read(saved("\ufeffab".encode("utf-16-le") + b"\x00\xdc" + b"c\0"))


def test_a_character_across_a_block_border_survives(engine):
    text = "a" * (CHUNK_SIZE - 2) + "🦉b"
    assert read(saved(text.encode())) == [text]


def test_line_ends_are_kept_or_converted_across_blocks():
    assert read(saved(b"a\r\nb\r")) == ["a\r\nb\r"]
    assert b"".join(with_lf([b"a\r", b"", b"\nb\r", b"c\r\n", b"\n"])) == b"a\nb\nc\n\n"


@pytest.mark.parametrize(
    "text", ["a\0b", "a\0b \0\0", "Some text\0 with a stray NUL.", "RIFF raff"]
)
def test_a_stray_nul_or_a_lookalike_signature_is_still_text(text):
    saved(text.encode(), "corpus/a.txt")
    assert read("corpus") == [text]


def test_a_replacement_character_does_not_make_items_between_nuls_utf_16():
    text = "caf\ufffd word\0" * 300
    assert read(saved(text.encode())) == [text]


def test_a_broken_link_in_place_of_a_tokenizer_config_is_skipped():
    saved(b"kept", "corpus/a.txt")
    Path("corpus/tokenizer_config.json").symlink_to("gone")
    assert read("corpus") == ["kept"]


def test_a_word_in_a_table_of_counts_may_be_quotes():
    name = saved(b'""\t5\n"\t4\n"a""b"\t3\n', "counts.tsv")
    assert read_table(name, Reading()) == {'""': 5, '"': 4, 'a"b': 3}


def test_a_folder_skips_and_lists_what_is_not_text(store):
    saved(b"kept", "deep/er/a.txt")
    saved(b"secret", ".git/config")
    saved(b"\x89PNG\r\n\x1a\n", "picture.txt")
    saved(b"%PDF-1.7\n1 0 obj", "paper")
    saved(gzip.compress(b"a.txt".ljust(257, b"\0") + b"ustar\0" + b"text " * 900), "backup.tar.gz")
    saved(random.Random(0).randbytes(5000), "noise")
    Path("deep/loop").symlink_to("..")
    os.mkfifo("pipe")
    corpus = find_corpus(".", Reading())
    assert [source.name for source in corpus.sources] == ["./deep/er/a.txt"]
    assert {Path(path).name: reason for path, reason in corpus.skipped} == {
        ".git": "hidden",
        "loop": "a link to a folder above it",
        "pipe": "not a regular file",
        **dict.fromkeys(
            ["picture.txt", "paper", "backup.tar.gz", "noise", "tokstage.db"], "binary"
        ),
    }


def test_a_binary_file_named_outright_is_an_error():
    with pytest.raises(CorpusError, match="is binary"):
        read(saved(b"\x89PNG\r\n\x1a\n"))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one string", "in a list"),
        (["a", None], r"texts\[1\] is NoneType"),
        (["q\ud912"], "position 1"),
    ],
)
def test_bad_strings_are_named(texts, message):
    with pytest.raises(CorpusError, match=message):
        list(Reader(find_corpus(None, Reading(), texts)).documents())


@pytest.mark.parametrize("separator", ["\r\n", "\n"])
def test_a_separator_is_found_whatever_becomes_of_line_ends(separator):
    assert read(saved(b"a\r\nb\r\n"), newlines="lf", separator=separator) == ["a", "b"]
    assert read(saved(b"a\nb\rc\r\n"), newlines="lf", separator="\r") == ["a\nb", "c", "\n"]


@pytest.mark.parametrize(
    "record",
    [
        b'{"source_path": "a", "total_tokens": 3, "text": "ox"}',
        b'{"format": "tokstage-notes", "text": "ox"}',
    ],
)
def test_data_that_resembles_our_output_is_read(record):
    saved(record, "corpus/s.jsonl")
    assert read("corpus") == ["ox"]


@pytest.mark.parametrize("suffix", [".gzip", ".bgz", ".GZIP"])
def test_other_names_for_gzip_keep_the_format(suffix):
    assert read(saved(gzip.compress(b'{"text": "ox"}'), f"x.jsonl{suffix}")) == ["ox"]


@pytest.mark.parametrize("name", ["x.parquet.gz", "x.gz"])
def test_parquet_in_an_archive_is_named(name):
    saved(gzip.compress(b"PAR1\x15\0\0"), f"corpus/{name}")
    with pytest.raises(CorpusError, match="Parquet in an archive"):
        read("corpus")


def test_an_archive_of_nothing_is_an_empty_document():
    saved(gzip.compress(b""), "corpus/a.txt.gz")
    assert read("corpus") == [""]
