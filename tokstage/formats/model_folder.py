"""What a model's folder says of its vocabulary, and which version of ours that is.

No weight is read, only headers.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tokstage.chat.templates import CHATML, ChatTemplate, read_template, template_named
from tokstage.errors import MALFORMED, ModelError, OptionError, VocabularyError
from tokstage.formats.hub import TOKENIZER, read_object
from tokstage.formats.tokenizer_files import CONFIG, TEMPLATE
from tokstage.formats.tokenizer_json import TWIN, Json, steps_of
from tokstage.formats.vocabulary_file import parse, read_text
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary, templates_by_name
from tokstage.vocabulary.ancestry import ancestor, contains
from tokstage.vocabulary.profile import Profile

MODEL_CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
STAMP = "tokstage_fingerprint"

_EMBEDDING = re.compile(
    r"(.*\.)?(embed_tokens|wte|word_embeddings|embed_in|tok_embeddings)\.weight"
)
_LARGEST_HEADER = 100 << 20
_PADDINGS = [2**n for n in range(11)]
_OWN_FILE = "tokstage.jsonl"


@dataclass(frozen=True)
class ModelFolder:
    """Each file that it lacks reads as empty."""

    path: Path

    def read(self, name: str) -> Json:
        path = self.path / name
        return read_object(path) if path.is_file() and path.stat().st_size else {}

    @cached_property
    def config(self) -> Json:
        return self.read(MODEL_CONFIG)

    @cached_property
    def tokenizer(self) -> Json:
        return self.read(TOKENIZER)

    @property
    def adds_bos(self) -> bool:
        return adds_bos(self.tokenizer)

    @property
    def stated_rows(self) -> int | None:
        rows = (self.config.get("text_config") or self.config).get("vocab_size")
        return rows if isinstance(rows, int) else None

    @property
    def rows(self) -> int | None:
        return self.embedding.get("rows")

    @cached_property
    def embedding(self) -> Json:
        """Its `rows` and `dtype`, if there are weights in safetensors."""
        for path in sorted(self.path.glob("model*.safetensors")):
            try:
                with path.open("rb") as file:
                    size = int.from_bytes(file.read(8), "little")
                    header = json.loads(file.read(min(size, _LARGEST_HEADER)))
                for name in filter(_EMBEDDING.fullmatch, header):
                    return {"rows": int(header[name]["shape"][0]), "dtype": header[name]["dtype"]}
            except (LookupError, TypeError, ValueError):
                raise ModelError(f"{path} is damaged or cut short. Fetch it again.") from None
        return {}

    @property
    def chat_template(self) -> Any:
        """A source, or a list of named ones."""
        if (self.path / TEMPLATE).is_file():
            return read_template(self.path / TEMPLATE)
        return self.read(CONFIG).get("chat_template")


def adds_bos(tokenizer: Json) -> bool:
    """Whether a tokenizer.json starts each text with a special."""
    return '"single": [{"SpecialToken"' in json.dumps(tokenizer.get("post_processor"))


def template_for(vocabulary: Vocabulary, exporting: Exporting, folder: ModelFolder | None) -> Any:
    """The chat template that was asked for, or else the folder's, or else the original's."""
    inherited = vocabulary.chat_template
    if exporting.chat_template is None:
        return (folder and folder.chat_template) or inherited
    source = template_named(exporting.chat_template, vocabulary).source
    if inherited and exporting.chat_template == "original":
        return inherited
    # transformers leaves it to the template to begin a chat with <BOS>.
    return "{{ bos_token }}" + CHATML if source == CHATML and exporting.add_bos else source


def end_of_turn(vocabulary: Vocabulary, template: Any) -> int | None:
    if not (source := templates_by_name(template).get("default")):
        return None
    specials = vocabulary.spellable_specials
    parsed = ChatTemplate("of the model", vocabulary.role_texts, source)
    return specials.get(parsed.end_of_turn_among(specials))


def token_ids(config: Json, role: str) -> list[Any]:
    found = config.get(f"{role}_token_id")
    return found if isinstance(found, list) else [] if found is None else [found]


def with_token_ids(config: Json, vocabulary: Vocabulary, turn_end: int | None) -> Json:
    """A model that came with its tokenizer keeps the IDs that it has."""
    roles = vocabulary.roles
    ids = {"bos_token_id": roles.bos, "pad_token_id": roles.pad}
    others = set(vocabulary.special_ids.values()) - vocabulary.reserved_ids
    kept = [id for id in token_ids(config, "eos") if isinstance(id, int) and id in others]
    stops = [id for id in dict.fromkeys([roles.eos, *kept, turn_end]) if id is not None]
    known = {key: id for key, id in ids.items() if id is not None}
    merged = config | known if vocabulary.reserved_ids else known | config
    return merged | {"eos_token_id": stops[0] if len(stops) == 1 else stops or None}


class Fit(NamedTuple):
    version: Vocabulary | None
    """The one that the model knows: by its stamp, or else by its tokenizer."""
    tokenizer: Vocabulary | None
    """The one that the folder's tokenizer is."""
    faults: list[str]
    """Each goes on from the folder's name, and none is mended by an export."""


def names_in(tokenizer: Json) -> list[str]:
    """Each ID's string in a tokenizer.json."""
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    return sorted(ids, key=ids.__getitem__)


def form_of(vocabulary: Vocabulary) -> Any:
    """The `Form` that stands beside its profile's exports."""
    return resolve_name(vocabulary.profile.exports["huggingface"].partition(":")[0]).FORM


def names_beside(vocabulary: Vocabulary, theirs: list[str]) -> list[str]:
    """Our string for each ID. Where a token has since retired, been redacted or become the twin
    of a special, it is that of `theirs`."""
    ours: list[str] = form_of(vocabulary).names(vocabulary, theirs)
    return [
        other
        if other and (vocabulary.is_blank(id) or own.rstrip(TWIN) == other.rstrip(TWIN))
        else own
        for id, (own, other) in enumerate(zip(ours, chain(theirs, repeat("")), strict=False))
    ]


def is_padded(size: int, rows: int) -> bool:
    return rows in [math.ceil(size / step) * step for step in _PADDINGS]


def fit_of(folder: ModelFolder, vocabulary: Vocabulary) -> Fit:
    faults: list[str] = []
    rows, stamp, tokenizer = folder.rows or folder.stated_rows, folder.config.get(STAMP), None
    try:
        tokenizer = _tokenizer_version(folder, vocabulary)
    except ModelError as error:
        faults.append(str(error))
    size = len(tokenizer or ()) or rows or 0
    version = ancestor(vocabulary, str(stamp), size) if stamp else tokenizer
    if stamp and not version:
        faults.append(
            f"is stamped with the vocabulary {str(stamp)[:12]}, which is neither this one nor an "
            "earlier version of it. Check --db and --at."
        )
    if folder.rows and folder.stated_rows not in (None, folder.rows):
        faults.append(
            f"has an embedding of {folder.rows:,} rows, and a vocab_size of "
            f"{folder.stated_rows:,} in {MODEL_CONFIG}. Save the model again."
        )
    return Fit(version, tokenizer, faults)


def require_fit(folder: ModelFolder, vocabulary: Vocabulary) -> list[str]:
    """Refuses a model that does not know just these IDs. Gives what could not be checked."""
    rows = folder.rows or folder.stated_rows
    if rows is None:
        return []
    version, _, faults = fit_of(folder, vocabulary)
    if rows < len(vocabulary):
        faults.append(too_few_rows(rows, vocabulary))
    elif version and len(version) < len(vocabulary):
        faults.append(
            f"knows {len(version):,} of this vocabulary's {len(vocabulary):,} IDs, so the other "
            "rows are untrained. Run `tokstage model grow`, or choose its version with --at. If "
            "you did train them, call tokstage.models.stamp(model, tok) before saving."
        )
    if faults:
        raise ModelError(f"{folder.path} {faults[0]}")
    if version:
        return []
    return [
        f"Warning: {folder.path} has neither a stamp nor a tokenizer, so it could not be checked "
        "that the model was trained on this vocabulary."
    ]


def too_few_rows(rows: int, vocabulary: Vocabulary) -> str:
    return (
        f"has an embedding of {rows:,} rows, and this vocabulary has {len(vocabulary):,} IDs. "
        "Run `tokstage model grow`, or choose the version that it was trained on with --at."
    )


def _tokenizer_version(folder: ModelFolder, vocabulary: Vocabulary) -> Vocabulary | None:
    another = ModelError(
        "holds the tokenizer of another vocabulary. Check --db and --at, or `db adopt` it first."
    )
    if not folder.tokenizer:
        return _saved_version(folder.path / _OWN_FILE, vocabulary, another)
    if "huggingface" not in vocabulary.profile.exports:
        raise another
    form = form_of(vocabulary)
    try:
        theirs = names_in(folder.tokenizer)
        ours, splitting = names_beside(vocabulary, theirs), _splitting_in(folder.tokenizer)
    except MALFORMED:
        raise another from None
    shared = next(
        (id for id, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), len(ours)
    )
    if shared < len(theirs):
        added = [token["content"] for token in folder.tokenizer["added_tokens"]]
        if theirs[shared] in added and shared >= vocabulary.versions[0].size:
            raise ModelError(
                f"has a tokenizer with the token {theirs[shared]!r} as ID {shared}, which the "
                "store did not give it. Only the store gives out IDs: add it with `tokstage db "
                "extend --special`, from the version that the model was trained on."
            )
        raise another
    for version in _versions_of_size(vocabulary, len(theirs)):
        with suppress(VocabularyError):
            if _splitting_in(form.content(version, False)) == splitting:
                return version
    if any(
        vocabulary.is_blank(id) and theirs[id] != vocabulary.text(id) for id in range(len(theirs))
    ):
        return _versions_of_size(vocabulary, len(theirs))[-1]  # from before it was redacted
    raise ModelError(
        f"has a {TOKENIZER} with our tokens, but with other rules for splitting or merging. "
        "Remove it, and export again."
    )


def _saved_version(path: Path, vocabulary: Vocabulary, another: ModelError) -> Vocabulary | None:
    def our_profile(name: str) -> Profile:
        if name != vocabulary.profile.name:
            raise another
        return vocabulary.profile

    saved = parse(read_text(path), str(path), our_profile) if path.is_file() else None
    if saved and not contains(vocabulary, saved):
        raise another
    return saved


def _versions_of_size(vocabulary: Vocabulary, size: int) -> list[Vocabulary]:
    """A copy elsewhere may have closed a version where this one has none."""
    found = [vocabulary.at(v.number) for v in reversed(vocabulary.versions) if v.size == size]
    return found or [vocabulary.prefix(0).extended(vocabulary.entries()[:size], vocabulary.stages)]


def _splitting_in(tokenizer: Json) -> tuple[list[Any], int]:
    steps = steps_of(tokenizer.get("pre_tokenizer"))
    patterns = [step["pattern"] for step in steps if "pattern" in step]
    return patterns, len(tokenizer["model"]["merges"])


def stale_files(folder: ModelFolder, fit: Fit) -> Iterator[str]:
    """The faults that an export of the model's version would mend."""
    if not (version := fit.version):
        return
    fingerprint = version.version.fingerprint
    if fit.tokenizer and len(fit.tokenizer) != len(version):
        yield f"has a tokenizer of {len(fit.tokenizer):,} IDs that is not its model's version."
    elif not version.version.is_known_as(folder.read(CONFIG).get(STAMP, fingerprint)):
        yield f"has another stamp in {CONFIG} than its model's."
    template, turn_end = folder.chat_template, None
    if isinstance(template, str):
        try:
            ChatTemplate("of the model", version.role_texts, template).require_specials(version)
            turn_end = end_of_turn(version, template)
        except OptionError as error:
            yield f"has a chat template that does not fit. {error}"
    configs = {name: folder.read(name) for name in (MODEL_CONFIG, GENERATION_CONFIG)}
    for name, config in configs.items():
        yield from (f"has {fault} in {name}." for fault in _wrong_ids(config, version))
    stops = token_ids(configs[GENERATION_CONFIG] or configs[MODEL_CONFIG], "eos")
    if turn_end is not None and turn_end not in stops:
        yield f"would not stop at {version.text(turn_end)}, which ends a turn of its chat template."


def _wrong_ids(config: Json, vocabulary: Vocabulary) -> Iterator[str]:
    specials = set(vocabulary.special_ids.values())
    for role in ("bos", "eos", "pad"):
        own = getattr(vocabulary.roles, role)
        fitting = {own, vocabulary.roles.eos} if role != "bos" else {own}
        others = vocabulary.reserved_ids - fitting
        for id in token_ids(config, role):
            if not isinstance(id, int) or id not in specials - others:
                meaning = repr(vocabulary.text(id)) if id in range(len(vocabulary)) else "no token"
                yield f"the {role}_token_id {id}, which is {meaning},"
