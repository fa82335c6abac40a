"""Drops the tokens that a corpus does not need, and their rows, in a copy of a model's folder."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from tokstage.chat.messages import as_chats
from tokstage.chat.templates import ChatTemplate
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Dropped, Progress, Reader
from tokstage.corpus.sources import Paths, Skipped, empty_corpus
from tokstage.errors import ModelError, OptionError
from tokstage.files import StrPath
from tokstage.formats.model_folder import MODEL_CONFIG, STAMP
from tokstage.formats.tokenizer_files import CONFIG
from tokstage.formats.tokenizer_json import Json
from tokstage.formats.tokenizer_patching import framing_of, patched_config, patched_files
from tokstage.models import card, loading
from tokstage.models.configs import Renumbering
from tokstage.models.patching import FolderCopy, patched_copy
from tokstage.models.source import SENTENCE_CONFIG, Source, source_named
from tokstage.models.tokenizer_check import TokenizerCheck
from tokstage.models.trimming_tokens import tokens_of
from tokstage.models.trimming_usage import Encode, Usage, after_prompt, count_usage, encoder_of
from tokstage.option_keywords import Texts, TrimKeywords
from tokstage.option_parsing import GivenOptions
from tokstage.options import Reading, Trimming
from tokstage.vocabulary import templates_by_name

ID_MAP = "id_map.npy"
_CHECKED_TOKENS = 200
_MUCH = 0.01  # of a text's tokens
_LEADING = 128  # the specials among so many first IDs stay where they are


class Size(NamedTuple):
    ids: int
    weights: int
    bytes: int
    """Of the weights."""


@dataclass(frozen=True)
class Trimmed:
    """What `trim` wrote, or in a dry run would write."""

    path: str | None
    before: Size
    after: Size
    documents: int
    changed_share: float
    """Of the corpus's tokens, those that were dropped. Only `vocab_size` drops any."""
    expected_share: float | None
    """The same for more such text, as an estimate. One document gives none."""
    notes: tuple[str, ...] = ()
    dropped: Dropped = field(default_factory=Dropped)
    skipped: tuple[Skipped, ...] = ()
    left_out: tuple[str, ...] = ()
    """The source's other copies of its weights or its tokenizer."""


def trim(
    model: StrPath,
    corpus: Paths = None,
    *,
    out: StrPath | None = None,
    texts: Texts | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    **options: Unpack[TrimKeywords],
) -> Trimmed:
    """Copies `model`, a name or a folder, to `out`, with only the tokens that the corpus needs.

    The IDs change, and `out/id_map.npy` has each old one's new one, or -1. `options` are the flags
    of `tokstage model trim`.
    """
    given = GivenOptions(options, Trimming, Reading)
    trimming, found = given[Trimming], find_corpus(corpus, given[Reading], texts)
    if not (out or dry_run):
        raise OptionError("Name the new folder with --out, or pass --dry-run.")
    source = source_named(os.fspath(model))

    with patched_copy(source, Path(out) if out else None, dry_run) as copy:
        original = _Original(copy)
        original.require_size(trimming.vocab_size)
        if template := trimming.chat_template:
            found = as_chats(
                found, loading.chat_format_of(source, original.auto, template, "whole")
            )
        reader = Reader(found, progress)
        usage = count_usage(reader.documents(), original.encoders, original.size)
        if not (usage.documents and usage.uses):
            raise empty_corpus(found, reader.dropped.reasons)
        choose = partial(original.tokens.choose, original.required, size=trimming.vocab_size)
        kept = choose(usage.uses)
        renumbering = original.renumbering(sorted(kept))
        trimmed = Trimmed(
            path=None if dry_run else os.fspath(out or ""),
            before=original.size_with(original.size, copy.rows),
            after=original.size_with(renumbering.size, renumbering.rows),
            documents=usage.documents,
            changed_share=_share_outside(kept, usage),
            # A token that only one document uses would be missing had that one come later.
            expected_share=_share_outside(kept & choose(usage.shared), usage)
            if usage.documents > 1
            else None,
            dropped=reader.dropped,
            skipped=found.skipped,
        )
        trimmed = replace(trimmed, notes=tuple(_notes(source, trimmed)))
        return trimmed if dry_run else _write(original, renumbering, trimming, trimmed)


class _Original:
    """A model's tokens as transformers loads them, and those that it needs whatever the corpus."""

    def __init__(self, copy: FolderCopy) -> None:
        source, self.tables = copy.source, copy.tables  # which refuses unfit weights at once
        self.copy, self.check = copy, TokenizerCheck(source)
        self.auto = self.check.auto
        # Of no files at all, transformers makes a tokenizer that has only specials.
        if not (hasattr(self.auto, "backend_tokenizer") and source.has_tokenizer):
            raise ModelError(
                f"{source.path} has no tokenizer.json, and transformers can make none of its "
                "files. Put the model's own tokenizer into its folder."
            )
        content = source.tokenizer or json.loads(self.auto.backend_tokenizer.to_str())
        self.tokens = tokens_of(content, source.path)
        self.added = {*self.auto.get_added_vocab().values()}
        self.added |= {token["id"] for token in content["added_tokens"]}
        self.ids = {*self.tokens.ids.values(), *self.added}
        self.size = max(self.ids) + 1
        copy.require_rows(max(self.ids - self.added, default=0) + 1)
        self.encoders = self._encoders()
        self.required = self._required()

    def require_size(self, size: int | None) -> None:
        if size is not None and size < len(self.required):
            raise OptionError(
                f"--vocab-size {size} is too small. This model's specials and single characters "
                f"need {len(self.required)} IDs, so give at least that."
            )
        if size is not None and size > len(self.ids):
            raise OptionError(
                f"--vocab-size {size} is more than the model's {len(self.ids)} IDs. Give fewer."
            )

    def renumbering(self, kept: list[int]) -> Renumbering:
        ids, rows = np.full(self.size, -1), self.copy.rows
        ids[kept] = np.arange(len(kept))
        return Renumbering(ids, len(kept), rows, int(np.searchsorted(kept, rows)), self.added)

    def size_with(self, ids: int, rows: int) -> Size:
        old_rows, weights, size = self.copy.rows, 0, 0
        for name, header in self.copy.weights.headers.items():
            share = rows if name in self.tables else old_rows
            weights += header.size * share // old_rows
            size += header.nbytes * share // old_rows
        return Size(ids, weights, size)

    def _encoders(self) -> list[Encode]:
        """Each way in which a usual program reads a text for this model."""
        encoders = list(map(encoder_of, self.check.distinct()))
        if self.copy.source.read("sentence_bert_config.json").get("do_lower_case"):
            first = encoders[0]
            encoders.append(lambda texts: first(list(map(str.lower, texts))))
        return [*encoders, *(after_prompt(p, each) for p in self._prompts() for each in encoders)]

    def _prompts(self) -> set[str]:
        """What sentence-transformers, or a pipeline of T5, puts before a user's text."""
        source = self.copy.source
        prompts = source.read(SENTENCE_CONFIG).get("prompts") or {}
        tasks = source.config.get("task_specific_params") or {}
        return set(filter(None, [*prompts.values(), *(t.get("prefix") for t in tasks.values())]))

    def _required(self) -> set[int]:
        # With none but these kept, the configs refuse now what they would refuse later.
        probe, named = self.renumbering(sorted(self.added)), list(self.added)
        for config in self.copy.own_configs(probe).values():
            named += (id for _, id in probe.named_in(config))
        framing_of(self.tokens.content, named.append)
        texts = list(self._own_texts())
        used = (id for encode in self.encoders for row in encode(texts) for id in row)
        wanted = {*named, *self._fixed(named), *used, *self.tokens.essential()}
        return set(self.tokens.with_parts(wanted & self.ids))

    def _fixed(self, named: list[int]) -> range:
        """The first IDs. Much code takes [CLS] to be 101, and RoBERTa counts its positions from
        the ID of its padding."""
        fixed = [id for id in named if id < _LEADING]
        padding, headers = self.copy.source.setting("pad_token_id"), self.copy.weights.headers
        for name, header in headers.items():
            if name.endswith("position_embeddings.weight") and padding in range(header.shape[0]):
                fixed.append(padding)
        return range(max(fixed, default=0))

    def _own_texts(self) -> Iterator[str]:
        """What the folder's templates and prompts put around a user's text."""
        source, own = self.copy.source, self.auto.chat_template
        templates = own if isinstance(own, dict) else templates_by_name(own)
        for_images = source.read("chat_template.json").get("chat_template")
        for template in filter(None, [*templates.values(), for_images]):
            yield from ChatTemplate(
                "of the model", loading.roles_of(self.auto), template
            ).own_texts()
        yield from self._prompts()


def _share_outside(kept: set[int], usage: Usage) -> float:
    return sum(n for id, n in usage.uses.items() if id not in kept) / sum(usage.uses.values())


def _notes(source: Source, trimmed: Trimmed) -> Iterator[str]:
    if trimmed.expected_share is None:
        yield (
            "The corpus is one document, so it does not tell how other text will fare. Give "
            "several, or part it with --separator."
        )
    elif trimmed.expected_share > _MUCH:
        is_cut = trimmed.changed_share > trimmed.expected_share / 2
        cause = "--vocab-size is" if is_cut else "the corpus is"
        yield (
            f"Warning: {cause} too small. About {trimmed.expected_share:.1%} of the tokens of more "
            "such text will be spelled in smaller pieces, which the model reads less well. Give "
            f"{'' if is_cut else 'more text, or '}a larger --vocab-size."
        )
    if source.config.get("is_encoder_decoder"):
        yield (
            "Warning: this model can now write only the kept tokens. If it translates or sums up, "
            "the corpus must hold such output too."
        )
    yield from source.warnings()


def _write(
    original: _Original, renumbering: Renumbering, trimming: Trimming, trimmed: Trimmed
) -> Trimmed:
    copy, source = original.copy, original.copy.source
    kept = np.flatnonzero(renumbering.ids >= 0).tolist()
    new_ids = {id: new for new, id in enumerate(kept)}
    trimmed = replace(trimmed, left_out=tuple(copy.copy_other_files()))
    card.prepare(source, copy.path)
    config = patched_config(source.read(CONFIG), source, True, original.check.defaults)
    files = patched_files(source, original.tokens.only(new_ids), config, new_ids)
    files |= copy.configs(renumbering)
    for name in (CONFIG, MODEL_CONFIG):  # it is no version of the old vocabulary
        files[name].pop(STAMP, None)
    copy.write(files)

    def agree(before: list[int], after: list[int]) -> bool:
        """A text with a dropped token keeps at least its specials."""
        if new_ids.keys() >= set(before):
            return after == [new_ids[id] for id in before]
        specials = {new_ids[id] for id in original.added}
        mapped = map(new_ids.get, before)
        return [id for id in mapped if id in specials] == [id for id in after if id in specials]

    sample = original.auto.decode(kept[:: max(len(kept) // _CHECKED_TOKENS, 1)])
    original.check.require_same(copy.path, len(kept), agree, [sample])
    np.save(copy.path / ID_MAP, renumbering.ids.astype("<i4"))
    copy.write_weights(partial(copy.trimmed_table, np.isin(np.arange(copy.rows), kept)))
    change = _change(source, trimming, trimmed)
    card.record_change(source, copy.path, change, list(_summary(trimmed)))
    return trimmed


def _change(source: Source, trimming: Trimming, trimmed: Trimmed) -> Json:
    return {
        "command": card.command_line("trim", source, True, trimming),
        "old_vocab_size": trimmed.before.ids,
        "vocab_size": trimmed.after.ids,
        "old_weights": trimmed.before.weights,
        "weights": trimmed.after.weights,
        "renumbered": True,
        "changed_share": trimmed.changed_share,
        "expected_share": trimmed.expected_share,
        "left_out": list(trimmed.left_out),
    }


def _summary(trimmed: Trimmed) -> Iterator[str]:
    before, after = trimmed.before, trimmed.after
    yield (
        f"It had {before.ids:,} IDs and {before.weights:,} weights, and has {after.ids:,} and "
        f"{after.weights:,}. No weight was trained."
    )
    yield f"The IDs are new. `{ID_MAP}` gives each old one's new one, or -1."
    if trimmed.changed_share:
        yield f"Of the corpus's own tokens, {trimmed.changed_share:.2%} were dropped."
    if trimmed.expected_share is not None:
        yield (
            f"In more text like the corpus, an estimated {trimmed.expected_share:.2%} of the "
            "tokens are spelled in smaller pieces."
        )
    yield "Other languages and subjects fare worse. `tokstage model compare` measures the result."
