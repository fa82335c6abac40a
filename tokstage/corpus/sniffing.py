"""Tells from a file's name and first bytes whether it is text, and in which encoding."""

import codecs
import re
from pathlib import Path

from tokstage.errors import CorpusError, OutputError
from tokstage.files import is_blank

HEAD_SIZE = 4096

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
# Formats that have no signature, or whose first bytes can pass for text.
_BINARY_SUFFIXES = (
    ".bin",
    ".idx",
    ".mask",
    ".pdf",
    ".pkl",
    ".pyc",
    ".safetensors",
    ".db-journal",
    ".db-wal",
)
_OWN_STARTS = {
    "tokstage": rb'\{\s*"format":\s*"tokstage-(?:vocabulary|shards)",\s*"format_version":',
    "mse-glm": rb'\{"vocab_size": \d+, "chars": \{"char_to_id"',
    "huggingface": rb'\{"version":"1\.0",.{30,50}\[\{"id":0,"content":"<PAD>"',
    "transformers": rb'\{\s*"tokenizer_class": "(?:TokenizersBackend|PreTrainedTokenizerFast)",'
    rb'\s*"pad_token": "<PAD>"',
    "generation config": rb'\{\s*"bos_token_id": 2,\s*"pad_token_id": 0,\s*"eos_token_id":',
    "counts file": rb'\{\s*"source_path": ".*",\s*"total_tokens": \d+,\s*"unique_words":',
    "report": rb'<!doctype html>\s*<meta name="generator" content="tokstage">',
}
_OWN_OUTPUT = re.compile(rb"(?:\xef\xbb\xbf)?(?:%b)" % b"|".join(_OWN_STARTS.values()))
_TABLES = {
    "parquet": (rb"PAR1\x15", (".parquet",)),
    "arrow": (rb"ARROW1\0\0|\xff{4}[\0-\xff]{3}\0\x10\0\0\0\0\0\x0a\0", (".arrow", ".feather")),
}
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\s+(?:ext-.*\s+)*oid sha256:\w+\s+size \d+\s*\Z"
)
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))


def why_not_text(name: str, head: bytes, encoding: str | None) -> str | None:
    """What the file is, if it is no part of a corpus."""
    if _OWN_OUTPUT.match(head):
        return "an output of tokstage"
    if table_format(name, head):
        return None
    if _BINARY_START.match(head) or name.lower().endswith(_BINARY_SUFFIXES):
        return "binary"
    is_wide = (encoding or marked_encoding(head)[0] or "").startswith(("utf-16", "utf-32"))
    return "binary" if not is_wide and _is_noise(head) and not unmarked_encoding(head) else None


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


def table_format(name: str, head: bytes, given: str | None = None) -> str | None:
    """`parquet` or `arrow`, if it is one of them."""
    for format, (start, suffixes) in _TABLES.items():
        if given == format or re.match(start, head) or name.lower().endswith(suffixes):
            return format
    return None


def marked_encoding(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte-order mark selects, and the size of the mark."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    return None, 0


def unmarked_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 that text without a mark appears to be in."""
    if b"\0" not in head or (_decoded(head, "utf-8") and _control_share(head) < 0.2):
        return None
    encodings = ["utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"]
    readings = {encoding: _decoded(head, encoding) or "\0" for encoding in encodings}
    plausible = [name for name, text in readings.items() if _is_prose(text)]
    return max(plausible, key=lambda name: sum(map(str.isascii, readings[name])), default=None)


def _is_prose(text: str) -> bool:
    return not re.search("[\0-\x06\x0e-\x1a\ue000-\uf7ff\uffff]", text)


def _is_noise(head: bytes) -> bool:
    """A tenth of random bytes are control codes. Text may have a stray one."""
    share = _control_share(head)
    return len(head) >= 16 and share > 0.04 and (share > 0.3 or _decoded(head, "utf-8") is None)


def _control_share(head: bytes) -> float:
    return 1 - len(head.translate(None, _CONTROLS)) / len(head) if head else 0


def _decoded(head: bytes, encoding: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(head, len(head) < HEAD_SIZE)
    except UnicodeError:
        return None
