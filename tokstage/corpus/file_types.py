"""Tells from a file's name and first bytes whether it is text, and in which encoding."""

import codecs
import re
from pathlib import Path

from tokstage.errors import CorpusError, OutputError
from tokstage.files import is_blank, require_writable

HEAD_SIZE = 4096
OWN_OUTPUT = "an output of tokstage"

# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_BINARY_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a.{0,8}[\0\x80-\xff]|%PDF-\d\.\d\s*[\r\n]|PK\x03\x04|\x7fELF"
    rb"|SQLite format 3\0|\x93NUMPY|RIFF....(?:WEBP|WAVE|AVI )|7z\xbc\xaf|Rar!\x1a|\xd0\xcf\x11\xe0"
    rb"|GGUF[\1-\x09]\0|.{257}ustar(?:\0|  \0)",
    re.DOTALL,
)
_BINARY_SUFFIX = re.compile(r"(?i).*\.(bin|idx|mask|pdf|pkl|pyc|safetensors|db-journal|db-wal)")
_OWN_STARTS = {
    "tokstage": rb'\{\s*"format":\s*"tokstage-(?:vocabulary|shards)"',
    "report": rb'<!doctype html>\s*<meta name="generator" content="tokstage">',
    # Other programs fix these formats, and leave no place for a marker.
    "counts file": rb'\{\s*"source_path": ".*",\s*"total_tokens": \d+,\s*"unique_words":',
    "mse-glm": rb'\{"vocab_size": \d+, "chars": \{"char_to_id"',
    "model": rb'\{\s*"base_model": .*,\s*"changes": \[\s*\{\s*"tokstage":',
}
_TOKENIZER = re.compile(rb'\{\s*"version":\s*"1\.0",\s*"(?:truncation|padding|added_tokens)":')
_OWN_OUTPUT = re.compile(rb"(?:\xef\xbb\xbf)?(?:%b)" % b"|".join(_OWN_STARTS.values()))
_TABLES = {
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0\0|\xff{4}[\0-\xff]{3}\0\x10\0\0\0\0\0\x0a\0",
}
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\s+(?:ext-.*\s+)*oid sha256:\w+\s+size \d+\s*\Z"
)
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))
_NO_PROSE = re.compile("[\0-\x06\x0e-\x1a\ue000-\uf7ff\ufffd]")


def why_not_text(name: str, head: bytes, format: str | None, encoding: str | None) -> str | None:
    """What the file is, if it is no part of a corpus."""
    if _OWN_OUTPUT.match(head):
        return OWN_OUTPUT
    if _TOKENIZER.match(head):
        return "a tokenizer"
    if table_format(head, format):
        return None
    is_wide = (encoding or marked_encoding(head)[0] or "").startswith(("utf-16", "utf-32"))
    is_noise = len(head) >= 16 and _has_many_controls(head) and not (is_wide or is_utf_16(head))
    is_known = _BINARY_START.match(head) or _BINARY_SUFFIX.fullmatch(name)
    return "binary" if is_known or is_noise else None


def require_fetched(name: str, head: bytes) -> None:
    if _LFS_POINTER.match(head):
        raise CorpusError(
            f"{name} is a Git LFS pointer, and not the file itself. Run `git lfs pull`, or leave "
            "it out with --exclude."
        )


def is_own(path: Path, output: str) -> bool:
    """Whether there is a file at `path` that tokstage wrote as this kind of output."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(
            re.match(_OWN_STARTS[output], file.read(HEAD_SIZE).removeprefix(codecs.BOM_UTF8))
        )


def require_replaceable(path: Path, output: str) -> None:
    """An output takes the place only of an earlier one of its kind, or of an empty file."""
    if not (is_blank(path) or is_own(path, output)):
        raise OutputError(f"{path} exists and is no {output}. Choose another --out, or remove it.")
    require_writable(path)


def table_format(head: bytes, named: str | None) -> str | None:
    """`parquet` or `arrow`, by its content, or else by the format that it is said to have."""
    by_content = (format for format, start in _TABLES.items() if re.match(start, head))
    return next(by_content, named if named in _TABLES else None)


def marked_encoding(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte-order mark selects, and the size of the mark."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    return None, 0


def is_utf_16(head: bytes) -> bool:
    """Whether text that has no byte-order mark appears to be in it.

    Some scripts, such as Devanagari, have few control codes in it. Their spaces give them away.
    """
    if b"\0" not in head:
        return False
    readings = (head.decode(each, "replace") for each in ("utf-16-le", "utf-16-be"))
    return any(
        _has_many_controls(head) or text.count(" ") > len(text) * 0.04
        for text in readings
        if not _NO_PROSE.search(text)
    )


def _has_many_controls(head: bytes) -> bool:
    """A tenth of random bytes are control codes. Text may have some, such as NULs between items."""
    try:
        codecs.utf_8_decode(head)  # which lets the last character be cut off
        most = 0.3
    except UnicodeDecodeError:
        most = 0.04
    return len(head) - len(head.translate(None, _CONTROLS)) > len(head) * most
