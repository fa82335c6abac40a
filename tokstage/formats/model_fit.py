"""Which version of our vocabulary a model's folder holds, and what in it disagrees with that."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tokstage.chat.templates import ChatTemplate
from tokstage.errors import MALFORMED, ModelError, OptionError, VocabularyError
from tokstage.formats.hub import TOKENIZER
from tokstage.formats.model_folder import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    OWN_TOKENIZER,
    STAMP,
    ModelFolder,
    end_of_turn,
    token_ids,
)
from tokstage.formats.tokenizer_files import CONFIG
from tokstage.formats.tokenizer_json import TWIN, Json, ids_in, steps_of
from tokstage.formats.vocabulary_file import parse, read_text
from tokstage.vocabulary import Vocabulary, templates_by_name
from tokstage.vocabulary.ancestry import ancestor, contains
from tokstage.vocabulary.profile import Profile

_PADDINGS = [2**n for n in range(11)]


class Fit(NamedTuple):
    version: Vocabulary | None
    """The one that the model knows: by its stamp, or else by its tokenizer."""
    tokenizer: Vocabulary | None
    """The one that the folder's tokenizer is."""
    faults: list[str]
    """Each goes on from the folder's name, and none is mended by an export."""


def names_in(tokenizer: Json) -> list[str]:
    """Each ID's string in a tokenizer.json."""
    ids = ids_in(tokenizer)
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
    rows, stamp, tokenizer = folder.rows, folder.config.get(STAMP), None
    _ = folder.tokenizer  # a damaged one is an error, and not a fault among others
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
    if folder.stated_rows not in (None, rows):
        faults.append(
            f"has an embedding of {rows:,} rows, and a vocab_size of "
            f"{folder.stated_rows:,} in {MODEL_CONFIG}. They must be equal."
        )
    return Fit(version, tokenizer, faults)


def require_fit(folder: ModelFolder, vocabulary: Vocabulary) -> list[str]:
    """Refuses a model that does not know just these IDs. Gives warnings."""
    if (rows := folder.rows) is None:
        return []
    version, _, faults = fit_of(folder, vocabulary)
    if rows < rows_needed(vocabulary):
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
        return [f"Warning: {folder.path} {fault}" for fault in untrained_rows(folder)]
    return [
        f"Warning: {folder.path} has neither a stamp nor a tokenizer, so it could not be checked "
        "that the model was trained on this vocabulary."
    ]


def rows_needed(vocabulary: Vocabulary) -> int:
    """A pretrained tokenizer may end in specials that its model has no rows for."""
    size = len(vocabulary)
    while 0 < size <= vocabulary.own_start and vocabulary.kinds[size - 1] == "special":
        size -= 1
    return size


def untrained_rows(folder: ModelFolder) -> Iterator[str]:
    if count := folder.weights.untrained_rows:
        yield (
            f"has {count:,} untrained rows, since it was grown with no corpus. Train it and save "
            "it, or grow the model that it came from with a corpus."
        )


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
        return _saved_version(folder.path / OWN_TOKENIZER, vocabulary, another)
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
    template, turn_end = templates_by_name(folder.chat_template).get("default"), None
    # A pretrained model's template is its maker's affair, but for the specials that we added.
    if template and max(version.special_ids.values(), default=-1) >= version.own_start:
        try:
            if not version.inherited:
                ChatTemplate("of the model", version.role_texts, template).require_specials(version)
            turn_end = end_of_turn(version, template)
        except OptionError as error:
            yield f"has a chat template that does not fit. {error}"
    configs = {name: folder.read(name) for name in (MODEL_CONFIG, GENERATION_CONFIG)}
    for name, config in configs.items():
        yield from (f"has {fault} in {name}." for fault in _wrong_ids(config, version))
    stops = token_ids(configs[GENERATION_CONFIG] or configs[MODEL_CONFIG], "eos")
    if turn_end is not None and turn_end >= version.own_start and turn_end not in stops:
        yield f"would not stop at {version.text(turn_end)}, which ends a turn of its chat template."


def _wrong_ids(config: Json, vocabulary: Vocabulary) -> Iterator[str]:
    specials = set(vocabulary.special_ids.values())
    for role in ("bos", "eos", "pad"):
        own = getattr(vocabulary.roles, role)
        fitting = {own, vocabulary.roles.eos} if role != "bos" else {own}
        others = vocabulary.reserved_ids - fitting
        for id in token_ids(config, role):
            if role == "pad" and (id == -1 or id in range(vocabulary.own_start)):
                continue  # none, or whichever a pretrained model's maker chose
            if not isinstance(id, int) or id not in specials - others:
                meaning = repr(vocabulary.text(id)) if id in range(len(vocabulary)) else "no token"
                yield f"the {role}_token_id {id}, which is {meaning},"
