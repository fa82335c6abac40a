"""The options as typed keywords, for editors. Written by make_keywords.py."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

from tokstage.files import StrPath
from tokstage.options import InputFormat

Texts = Iterable[str] | Iterable[Iterable[str]]
"""Documents, or batches of them."""


class DecodingKeywords(TypedDict, total=False):
    encoding: str | None
    errors: Literal["strict", "replace", "skip"]


class ReadingKeywords(DecodingKeywords, total=False):
    newlines: Literal["keep", "lf"]
    normalize: Literal["keep", "nfc"]
    strip_markdown: bool
    input_format: InputFormat
    field: str | Iterable[str] | None
    join: str
    separator: str | None
    include: Iterable[str]
    exclude: Iterable[str]


class BuildKeywords(ReadingKeywords, total=False):
    vocab_size: int | None
    words: int | None
    stages: int | None
    byte_fallback: bool | None
    specials: Iterable[str]
    allowed_special: Iterable[str]
    chat_template: StrPath | None
    answers: bool
    min_count: int
    allow_secrets: bool
    digits: Literal[1, 2, 3, "any"] | None
    max_words: int | None
    max_token_bytes: int | None
    joins: bool | None
    free: bool | None
    weights: Mapping[str, float] | Iterable[str]
    deny: str | Iterable[str]
    ignore: str | Iterable[str]
    tokens: Iterable[str]
    min_documents: int | None
    multiple_of: int | None
    sample_size: str | int | None
    counts: Mapping[str, int] | StrPath | None
    token_file: StrPath | None
    threads: int | None
    memory: str | int
    scheduler: str | None
    expect: str | None


class ExtendKeywords(BuildKeywords, total=False):
    add: int | None
    rank: Literal["total", "new"]


class ShardKeywords(ReadingKeywords, total=False):
    format: Literal["npy", "bin", "llmc", "megatron"]
    val: float
    shard_tokens: int | None
    allowed_special: Iterable[str]
    chat_template: StrPath | None
    remap: StrPath | None
    loss_mask: bool
    allow_unknown: bool
    shuffle: int | None
    expect: str | None
    threads: int | None
    scheduler: str | None


class ExportKeywords(TypedDict, total=False):
    chat_template: StrPath | None
    add_bos: bool
    model: StrPath | None


class RetireKeywords(ReadingKeywords, total=False):
    chat_template: StrPath | None
    threads: int | None


class GrowKeywords(ReadingKeywords, total=False):
    adapter: bool | None
    max_loss: float | None
    train_tokens: int | None
    minutes: float | None
    seed: int
    tied: bool
    device: str | None
    dtype: Literal["auto", "float32", "bfloat16"]
    batch_size: int | None
    remap: StrPath | None
    chat_template: StrPath | None


class TrimKeywords(ReadingKeywords, total=False):
    vocab_size: int | None
    chat_template: StrPath | None


class ModelCompareKeywords(ReadingKeywords, total=False):
    max_loss: float | None
    passages: int
    chat_template: StrPath | None
    records: int
    device: str | None
