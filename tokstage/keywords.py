"""The fields of `options` as keyword arguments, so that an editor completes and checks them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Literal, TypedDict

InputFormat = Literal[
    "auto", "text", "jsonl", "json", "csv", "tsv", "tsv-unquoted", "parquet", "arrow"
]
Texts = Iterable[str] | Iterable[Iterable[str]]
"""Documents, or batches of them."""


class DecodingKeywords(TypedDict, total=False):
    encoding: str | None
    errors: Literal["strict", "replace", "skip"]


class ReadingKeywords(DecodingKeywords, total=False):
    newlines: Literal["keep", "lf"]
    strip_markdown: bool
    normalize: Literal["keep", "nfc"]
    input_format: InputFormat
    field: str | Iterable[str] | None
    join: str
    separator: str | None
    include: Iterable[str]
    exclude: Iterable[str]


class _WorkKeywords(ReadingKeywords, total=False):
    threads: int | None
    scheduler: str | None


class BuildKeywords(_WorkKeywords, total=False):
    vocab_size: int | None
    words: int | None
    stages: int | None
    byte_fallback: bool
    specials: Iterable[str]
    allowed_special: Iterable[str]
    min_count: int
    digits: Literal[1, 2, 3, "any"] | None
    max_words: int | None
    max_token_bytes: int | None
    free: bool | None
    weights: Mapping[str, float] | Iterable[str]
    deny: str | Iterable[str]
    tokens: Iterable[str]
    min_documents: int | None
    multiple_of: int | None
    sample_size: str | int | None
    counts: Mapping[str, int] | str | PathLike[str] | None
    token_file: str | PathLike[str] | None
    memory: str | int


class ExtendKeywords(BuildKeywords, total=False):
    add: int | None
    rank: Literal["total", "new"]


class ShardKeywords(_WorkKeywords, total=False):
    format: Literal["npy", "bin", "llmc", "megatron"]
    val: float
    shard_tokens: int | None
    allowed_special: Iterable[str]
    chat_template: str | PathLike[str] | None
    shuffle: int | None


class ExportKeywords(TypedDict, total=False):
    chat_template: str | PathLike[str] | None
    add_bos: bool
    model: str | PathLike[str] | None
