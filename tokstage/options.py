"""Options that travel together, declared once for the library and the command line.

Each field is a keyword argument in Python and a flag of the same name in a terminal. Its `topic`
says which profiles honour it, and its `rule` that a store remembers it.
"""

import codecs
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tokstage.errors import OptionError, VocabularyError
from tokstage.option_parsing import Options, bytes_in, compiled, flag_of, option

FrequenciesOf = Callable[[Sequence[str]], Sequence[float]]
"""For each text, how often it comes in text in general, for each ID of that."""

DEFAULT_VOCAB_SIZE = 32_000
DEFAULT_TRAIN_TOKENS = 200_000
GPU_FACTOR = 4
PASSES, TEXT_PASSES = 2, 4
TEXT_BATCH_SIZE = 2
CHAT_BATCH_SIZE = 4  # on a GPU too, since few examples need many steps
DEVICE_HELP = "As torch names it, such as cpu or cuda. By default a GPU, if there is one."
DEFAULT_FIELD = "text"
DEFAULT_MEMORY = "1GB"
ALLOWED_SPECIAL_HELP = "A special to recognise in the text, or `all`; repeatable."
CHAT_TEMPLATE_HELP = "Read records as chats, with this template; `original` is the model's own."
CHAT_TEMPLATES = "chatml|original|FILE"
THREADS_HELP = "The most threads to use. By default, one for each core."
_TEXT = re.compile("[^\ud800-\udfff]+")
_LARGEST_WEIGHT = 1e6

InputFormat = Literal[
    "auto", "text", "jsonl", "json", "csv", "tsv", "tsv-unquoted", "parquet", "arrow"
]


@dataclass(frozen=True)
class Growth(Options):
    """What a build or an extension adds to the vocabulary."""

    vocab_size: int | None = option(
        None,
        f"How many IDs to end with. A build takes {DEFAULT_VOCAB_SIZE} if no size is given.",
        least=1,
    )
    add: int | None = option(None, "How many IDs to add.", least=0, topic="extension")
    words: int | None = option(
        None,
        "Give the size as a number of Stage 2 tokens. For exact and mse-glm.",
        least=0,
        topic="profile",
    )
    stages: int | None = option(
        None,
        "3 also learns phrases, which save IDs. By default 3 for literal and adopted, else 2.",
        metavar="2|3",
        least=2,
    )
    byte_fallback: bool | None = option(
        None,
        "Add 256 byte tokens, so that no character is unknown. A new store has them by default.",
        flag="--byte-fallback/--no-byte-fallback",
        topic="profile",
    )
    specials: tuple[str, ...] = option(
        (), "A special token to add; repeatable.", flag="--special", topic="profile"
    )
    allowed_special: tuple[str, ...] = option(
        (), "A special that the corpus spells, which is not learned as text; or `all`. Repeatable."
    )
    chat_template: str | None = option(None, CHAT_TEMPLATE_HELP, metavar=CHAT_TEMPLATES)
    answers: bool = option(
        False,
        "Learn long phrases from what the assistant writes, such as JSON. For adopted stores.",
        topic="profile",
    )
    min_count: int = option(
        2,
        "Give no token to what occurs less often than this; by default 2, and 1 for mse-glm.",
        show_default=False,
        least=1,
        rule="travels",
    )
    allow_secrets: bool = option(
        False, "Also learn from text shaped like a key, a card number or an email address."
    )
    rank: Literal["total", "new"] = option(
        "total", "Rank by the stored totals, or by the new corpus alone.", topic="extension"
    )
    digits: str | int | None = option(
        None,
        "Digits stand apart, in groups of up to this many; by default 2.",
        metavar="1|2|3|any",
        topic="shape",
        usual=2,
        if_free="any",
        keyword='Literal[1, 2, 3, "any"] | None',
    )
    max_words: int | None = option(
        None,
        "The most words in a token; by default 4.",
        least=1,
        topic="shape",
        usual=4,
        if_free=None,
    )
    max_token_bytes: int | None = option(
        None,
        "The most bytes in a token, from 4 to 128; by default 64.",
        least=4,
        most=128,
        topic="shape",
        usual=64,
    )
    joins: bool | None = option(
        None,
        "Whether a token may run on from a word into punctuation; by default it may.",
        flag="--joins/--no-joins",
        topic="shape",
    )
    free: bool | None = option(
        None,
        "Lift the rules on digits, lines, words and spaces, for the fewest IDs.",
        flag="--free/--no-free",
        topic="shape",
    )
    weights: tuple[str, ...] = option(
        (),
        "Count the files that match N times; repeatable.",
        flag="--weight",
        metavar="GLOB=N",
        topic="steering",
        keyword="Mapping[str, float] | Iterable[str]",
        rule="stays",
    )
    deny: tuple[str, ...] = option(
        (),
        "Give no token to text that matches; repeatable.",
        metavar="REGEX",
        topic="steering",
        keyword="str | Iterable[str]",
        rule="stays",
    )
    ignore: tuple[str, ...] = option(
        (),
        "Neither count nor sample what matches within a line; repeatable.",
        metavar="REGEX",
        topic="steering",
        keyword="str | Iterable[str]",
        rule="stays",
    )
    tokens: tuple[str, ...] = option(
        (), "A token that must exist; repeatable.", flag="--token", topic="steering", rule="stays"
    )
    min_documents: int | None = option(
        None,
        "A token must occur in this many documents of the sample. For literal and adopted.",
        least=1,
        topic="profile",
        rule="travels",
    )
    multiple_of: int | None = option(
        None,
        "Round the size up to a multiple of this.",
        least=1,
        most=1 << 16,
        topic="steering",
    )
    sample_size: str | int | None = option(
        None,
        "How much text the learner samples; by default 16MB, and more past 32,768 IDs.",
        metavar="SIZE",
        topic="steering",
    )

    def __post_init__(self) -> None:
        if isinstance(self.weights, Mapping):
            object.__setattr__(self, "weights", [f"{g}={n}" for g, n in self.weights.items()])
        super().__post_init__()
        self.weight_by_glob()
        self.denied()
        if self.sample_size is not None and bytes_in(self.sample_size, "--sample-size") > 1 << 30:
            raise OptionError(
                f"--sample-size {self.sample_size} is past the limit. Give up to 1GB."
            )
        sizes = [flag_of(n) for n in ("vocab_size", "add", "words") if getattr(self, n) is not None]
        if len(sizes) > 1:
            raise OptionError(f"{' and '.join(sizes)} each set the size. Give only one of them.")
        if self.answers and not self.chat_template:
            raise OptionError("--answers needs --chat-template, which says who writes what.")
        if self.answers and (self.stages == 2 or not sizes):
            raise OptionError("--answers learns phrases. Give it --add 100, and no --stages 2.")
        if self.stages not in (None, 2, 3):
            raise OptionError(f"--stages must be 2 or 3, not {self.stages}.")
        if self.digits is not None:
            if str(self.digits) not in ("1", "2", "3", "any"):
                raise OptionError(f"--digits must be 1, 2, 3 or any, not {self.digits!r}.")
            object.__setattr__(self, "digits", "any" if self.digits == "any" else int(self.digits))

    def weight_by_glob(self) -> dict[str, float]:
        """The last that matches a file holds for it."""
        weights: dict[str, float] = {}
        for text in self.weights:
            glob, _, number = text.rpartition("=")
            weights.pop(glob, None)
            try:
                weights[glob] = float(number)
            except ValueError:
                weights[glob] = 0
            if not (glob and 1 / _LARGEST_WEIGHT <= weights[glob] <= _LARGEST_WEIGHT):
                raise OptionError(
                    f"--weight {text} is not GLOB=N with a positive N, from 0.000001 to 1000000. "
                    "Write it like 'zh/*=20' or '*.log=0.1'."
                )
        return weights

    def denied(self) -> list[re.Pattern[str]]:
        """An empty one only clears those that the store remembers."""
        return compiled(filter(None, self.deny), "--deny") + self.ignored()

    def ignored(self) -> list[re.Pattern[str]]:
        return compiled(filter(None, self.ignore), "--ignore")

    @property
    def has_size(self) -> bool:
        return (self.vocab_size, self.add, self.words) != (None, None, None)


@dataclass(frozen=True)
class Lists(Options):
    """Files of words that a build or an extension reads beside its corpus."""

    counts: str | None = option(
        None,
        "Words and their counts, as TSV or as `freq --out` writes them.",
        metavar="FILE",
        keyword="Mapping[str, int] | StrPath | None",
    )
    token_file: str | None = option(
        None, "Tokens that must exist, one a line.", flag="--tokens", metavar="FILE"
    )


@dataclass(frozen=True)
class Reading(Options):
    """How files become documents."""

    encoding: str | None = option(
        None,
        "The files' encoding. By default UTF-8, or what a byte-order mark says.",
        topic="decoding",
    )
    errors: Literal["strict", "replace", "skip"] = option(
        "strict",
        "On bytes that do not decode: stop, put U+FFFD there, or skip the document. "
        "Skipping also drops bad records; freq and freq-step refuse it.",
        topic="decoding",
    )
    newlines: Literal["keep", "lf"] = option("keep", "Keep line ends, or turn CRLF and CR into LF.")
    normalize: Literal["keep", "nfc"] = option(
        "keep", "Keep characters, or compose letters and their accents (Unicode's NFC)."
    )
    strip_markdown: bool = option(False, "Read each document as Markdown, and keep only its prose.")
    input_format: InputFormat = option(  # noqa: RUF009
        "auto", "The files' format, where their names do not tell."
    )
    field: tuple[str, ...] = option(
        (),
        f"The field or column that holds each document; by default `{DEFAULT_FIELD}`. "
        "Repeat it to join several. `a[].b` makes each item of the list `a` a document.",
        keyword="str | Iterable[str] | None",
    )
    join: str = option(
        "\n",
        r"Text between a record's fields, strings or messages; by default \n.",
        escapes=True,
        show_default=False,
    )
    separator: str | None = option(
        None, r"Text between the documents of a plain file; \n, \r, \t and \0 work.", escapes=True
    )
    include: tuple[str, ...] = option(
        (), "In folders, read only what matches; repeatable.", metavar="GLOB"
    )
    exclude: tuple[str, ...] = option(
        (), "In folders, skip what matches; repeatable.", metavar="GLOB"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        texts = [("separator", self.separator), ("join", self.join or None)]
        for name, text in [*texts, *(("field", each) for each in self.field)]:
            if text is not None and not _TEXT.fullmatch(text):
                raise OptionError(
                    f"{flag_of(name)} is empty or not UTF-8. Give it a value, or leave it out."
                )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, ValueError):
                raise OptionError(
                    f"--encoding {self.encoding!r} is not a text encoding. "
                    "Try utf-8, utf-16-le, cp1252 or another name that Python knows."
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    def changed(self) -> dict[str, Any]:
        """One field stands alone, as stores and manifests have always held it."""
        return super().changed() | ({"field": self.field[0]} if len(self.field) == 1 else {})


@dataclass(frozen=True)
class Resources(Options):
    """Where the work runs. None of these changes a result."""

    threads: int | None = option(None, THREADS_HELP, least=1)
    memory: str | int = option(
        DEFAULT_MEMORY, "Past this much, such as 512MB, counts spill to disk.", metavar="SIZE"
    )
    scheduler: str | None = option(None, "Run on this Dask cluster.", metavar="ADDRESS")

    def __post_init__(self) -> None:
        super().__post_init__()
        bytes_in(self.memory, "--memory")

    @property
    def memory_bytes(self) -> int:
        return bytes_in(self.memory, "--memory")

    def on_worker(self) -> "Resources":
        """A Dask worker runs several tasks at once, so each takes one thread unless told."""
        return Resources(threads=self.threads or 1, memory=self.memory)


@dataclass(frozen=True)
class Sharding(Options):
    """How a corpus becomes training shards."""

    format: Literal["npy", "bin", "llmc", "megatron"] = option(
        "npy", "The files' layout: NumPy's, nanoGPT's, llm.c's or Megatron's."
    )
    val: float = option(0.0, "The share to hold out for validation.", metavar="FRACTION")
    shard_tokens: int | None = option(
        None, "IDs in each npy or llmc file; by default 100 million.", least=1
    )
    allowed_special: tuple[str, ...] = option((), ALLOWED_SPECIAL_HELP)
    chat_template: str | None = option(None, CHAT_TEMPLATE_HELP, metavar=CHAT_TEMPLATES)
    remap: str | None = option(
        None, "For shards from before `db rebase`: the map that it wrote.", metavar="FILE"
    )
    loss_mask: bool = option(
        False, "Record which IDs the assistant wrote. Plain documents count whole."
    )
    allow_unknown: bool = option(
        False, "Write the shards even if characters that have no token are lost."
    )
    shuffle: int | None = option(
        None,
        "Order the documents at random, by this seed.",
        metavar="SEED",
        least=0,
        most=2**64 - 1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss_mask and not self.chat_template:
            raise OptionError("--loss-mask needs --chat-template, which says who writes what.")
        object.__setattr__(self, "val", float(self.val))
        if not 0 <= self.val < 1:
            raise OptionError(f"--val must be a fraction below 1, such as 0.01, not {self.val}.")


@dataclass(frozen=True)
class Exporting(Options):
    """What an export holds beside the vocabulary. Each format honours only some of these."""

    chat_template: str | None = option(
        None,
        "For transformers and gguf: a chat template to include.",
        metavar=CHAT_TEMPLATES,
    )
    add_bos: bool = option(False, "For transformers and huggingface: start each text with <BOS>.")
    model: str | None = option(
        None,
        "For gguf: the weights, as a Llama folder of transformers. An adopted vocabulary also "
        "goes into a .gguf file of any model.",
        metavar="DIR",
    )


@dataclass(frozen=True)
class RowTraining(Options):
    """How a grown model is trained."""

    adapter: bool | None = option(
        None,
        "Train a LoRA beside the new rows, and merge it; by default it does. Without one, no old "
        "weight changes.",
        flag="--adapter/--no-adapter",
    )
    max_loss: float | None = option(
        None,
        "Exit 1, and publish nothing, if the held-out text's bits per byte grow by more.",
        metavar="PERCENT",
    )
    train_tokens: int | None = option(
        None,
        f"IDs to train on; by default {DEFAULT_TRAIN_TOKENS}, and {GPU_FACTOR} times that on a "
        f"GPU, but at most {TEXT_PASSES} passes for an adapter. On chats, {PASSES} times as "
        "many as they had before the extension.",
        least=16,
    )
    minutes: float | None = option(
        None,
        "Train and measure for this long instead. Loading and saving come on top.",
        metavar="M",
    )
    seed: int = option(0, "Seeds the order of the training text.", least=0)
    tied: bool = option(False, "Keep the head tied to the embedding, for a worse fit.")
    device: str | None = option(None, DEVICE_HELP)
    dtype: Literal["auto", "float32", "bfloat16"] = option(
        "auto", "What to compute in; auto is bfloat16 where the model and the device suit it."
    )
    batch_size: int | None = option(
        None,
        f"Passages in a step; by default {TEXT_BATCH_SIZE}, and {GPU_FACTOR} times that on a GPU. "
        f"Of chats, {CHAT_BATCH_SIZE}.",
        least=1,
        most=4096,
    )
    remap: str | None = option(
        None, "For a model from before `db rebase`: the map that it wrote.", metavar="FILE"
    )
    chat_template: str | None = option(None, CHAT_TEMPLATE_HELP, metavar=CHAT_TEMPLATES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.minutes is not None and self.train_tokens is not None:
            raise OptionError("--train-tokens and --minutes each set the length. Give only one.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise OptionError(f"--minutes must be a number above 0, not {self.minutes}.")
        _check_max_loss(self.max_loss)

    def seconds_for(self, share: float) -> float:
        """Of --minutes, and without end if those were not given."""
        return (self.minutes or math.inf) * 60 * share

    @property
    def takes_template(self) -> bool:
        """An adapter teaches the model its template, so that one must be served with it."""
        return bool(self.adapter) and self.chat_template not in (None, "original")


def _check_max_loss(percent: float | None) -> None:
    if percent is not None and math.isnan(percent):
        raise OptionError("--max-loss must be a number, such as 2.")


@dataclass(frozen=True)
class Trimming(Options):
    """Which tokens a trimmed model keeps."""

    vocab_size: int | None = option(
        None, "IDs to keep. By default those that the corpus needs, and every character.", least=1
    )
    chat_template: str | None = option(None, CHAT_TEMPLATE_HELP, metavar=CHAT_TEMPLATES)


@dataclass(frozen=True)
class ModelComparing(Options):
    """How two models are set side by side."""

    max_loss: float | None = option(
        None,
        "Exit 1 if some folder's bits per byte grow by more, or if exact answers or an encoder's "
        "mean cosine fall by more points.",
        metavar="PERCENT",
    )
    passages: int = option(64, "Passages to read from each top folder.", least=1, most=100_000)
    chat_template: str | None = option(
        None, "Have both answer each chat's last turn, under this template.", metavar=CHAT_TEMPLATES
    )
    records: int = option(500, "With --chat-template: the most chats to answer.", least=1)
    device: str | None = option(None, DEVICE_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chat_template and "passages" in self.given:
            raise OptionError("--passages is for plain text. With --chat-template, pass --records.")
        if "records" in self.given and not self.chat_template:
            raise OptionError("--records is for chats. Pass --chat-template, or --passages.")
        _check_max_loss(self.max_loss)


@dataclass(frozen=True)
class Retiring(Options):
    """How the corpus of `db retire --unused-in` is encoded."""

    chat_template: str | None = option(None, CHAT_TEMPLATE_HELP, metavar=CHAT_TEMPLATES)
    threads: int | None = option(None, THREADS_HELP, least=1)


@dataclass(frozen=True)
class Expecting(Options):
    """What a repeated command must come to."""

    expect: str | None = option(
        None,
        "Fail, and write nothing, unless the fingerprint starts with this.",
        metavar="FINGERPRINT",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expect is not None and not re.fullmatch("[0-9a-fA-F]{4,64}", self.expect):
            raise OptionError(f"--expect {self.expect!r} is not 4 to 64 digits of a fingerprint.")

    def require(self, fingerprint: str) -> None:
        if not fingerprint.startswith((self.expect or "").lower()):
            raise VocabularyError(
                f"The fingerprint is {fingerprint}, and --expect says {self.expect}. Nothing was "
                "written. Check the corpus, the options and the release."
            )


PRIVATE = ("deny", "ignore")
"""The options of `Growth` that may name a person."""
GROWING = Growth, Lists, Expecting, Reading, Resources
"""The groups that a build or an extension takes."""
EXTENSION_ONLY = Growth.names("extension")
SHAPES, STEERING = Growth.names("shape"), Growth.names("steering")
PROFILE_OPTIONS = Growth.names("profile", "shape", "steering")
"""The options of `Growth` that only some profiles honour."""
