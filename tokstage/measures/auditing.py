"""Finds the tokens that a model would hardly learn, or that could leak the corpus."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Unpack

from tokstage.corpus.reader import Dropped, Progress, with_chat
from tokstage.corpus.sources import Paths, Skipped, find_corpus
from tokstage.counts.secrets import holding_secrets
from tokstage.declaring import flag_of, take_all
from tokstage.engine.documents import document_encoder
from tokstage.errors import OptionError
from tokstage.files import StrPath
from tokstage.keywords import ReadingKeywords, Texts
from tokstage.measures.advice import RARE, Adviser
from tokstage.measures.training import Training, training_of
from tokstage.measures.usage import Usage, usage_in_shards, usage_of
from tokstage.operations.comparing import as_text
from tokstage.options import Reading
from tokstage.shards.reading import Shards, is_only_shards, shard_folders, writer_of
from tokstage.text.secrets import PART_OF_AN_ADDRESS
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import STAGE_OF, Vocabulary

_BY_USE = ("unused", "rare", "one_document")
_PLENTY = 1 << 30

# No secrets, but worth a look: a long number, a telephone number, an IP address, a home folder.
_PERSONAL = re.compile(
    r"\d{9}|\d{3}\)?[ .-]\d{3,4}[ .-]\d{4}|(\d{1,3}\.){3}\d|[/\\](home|Users)[/\\]\w|"
    + PART_OF_AN_ADDRESS.pattern
)


class AuditedToken(NamedTuple):
    id: int
    text: str
    uses: int
    documents: int


class Finding(NamedTuple):
    kind: str
    """unused, rare, one_document, unreachable or personal."""
    meaning: str
    prevented_by: str
    """A flag to build with, or a command. Empty where none would change the finding."""
    tokens: tuple[AuditedToken, ...]
    """The most used first."""


@dataclass(frozen=True)
class Audit:
    documents: int
    bytes: int
    findings: tuple[Finding, ...]
    """One of each kind, even if it has no tokens."""
    dropped: Dropped = field(default_factory=Dropped)
    skipped: tuple[Skipped, ...] = ()
    too_little_text: bool = False
    """Whether the corpus is much smaller than the training text, so that any token looks rare."""
    notes: tuple[str, ...] = ()


def audit(
    tokenizer: Tokenizer,
    corpus: Paths = None,
    *,
    texts: Texts | None = None,
    chat_template: StrPath | None = None,
    store: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadingKeywords],
) -> Audit:
    """Looks at every Stage 2 and 3 token in the corpus to train on, or in folders of shards.

    The tokenizer's `store` tells how much text it learned from, and with which flags.
    """
    reading = take_all(Reading, options)
    vocabulary, found = vocabulary_of(tokenizer), find_corpus(corpus, reading, texts)
    training = training_of(None if store is None else Path(store), vocabulary)
    if is_only_shards(found):
        folders = shard_folders(found)
        if given := [*reading.changed(), *(["chat_template"] if chat_template else [])]:
            raise OptionError(
                f"{folders[0]} holds shards, whose IDs are audited as they are. "
                f"Leave {flag_of(given[0])} out."
            )
        return _audit_shards(tokenizer, folders, training)
    found = with_chat(
        found, None if chat_template is None else os.fspath(chat_template), vocabulary
    )
    usage = usage_of(vocabulary, found, threads, progress)
    return replace(audit_of(vocabulary, usage, training), skipped=found.skipped)


def _audit_shards(tokenizer: Tokenizer, folders: list[str], training: Training) -> Audit:
    vocabulary, opened = vocabulary_of(tokenizer), [Shards.open(n, tokenizer) for n in folders]
    found = audit_of(vocabulary, usage_in_shards(vocabulary, opened), training)
    notes = [
        f"An earlier version wrote {shards.folder}, so its IDs miss later tokens and may be "
        "retired ones. Encode them again with `tokstage shard`."
        for shards in opened
        if writer_of(shards, tokenizer).version.fingerprint != tokenizer.fingerprint
    ]
    return _unadvised(found, *notes) if notes else found


def audit_of(
    vocabulary: Vocabulary,
    usage: Usage,
    training: Training,
    way_out: str = "Audit the training text.",
) -> Audit:
    """`way_out` ends the note on too little text."""
    adviser = Adviser(vocabulary, training)
    findings = []
    for kind, meaning, found in _kinds(vocabulary, usage):
        tokens = tuple(found)
        advice = adviser.advice(kind, [token.id for token in tokens])
        findings.append(Finding(kind, meaning, advice, tokens))
    audit = Audit(usage.documents, usage.bytes, tuple(findings), usage.dropped)
    if first := vocabulary.own_start:
        note = f"The {first:,} IDs of the original tokenizer are left out: the model knows them."
        audit = replace(audit, notes=(note,))
    if shortfall := training.shortfall(usage.bytes, _PLENTY):
        note = f"{shortfall} That is too little to tell which tokens are rare. {way_out}"
        audit = replace(_unadvised(audit, note), too_little_text=True)
    return audit


def worst_first(finding: Finding) -> tuple[AuditedToken, ...]:
    return finding.tokens[::-1] if finding.kind == "rare" else finding.tokens


def _unadvised(audit: Audit, *reasons: str) -> Audit:
    """For IDs that do not show how the vocabulary is used."""
    findings = (f._replace(prevented_by="") if f.kind in _BY_USE else f for f in audit.findings)
    return replace(audit, findings=tuple(findings), notes=(*audit.notes, *reasons))


def _kinds(
    vocabulary: Vocabulary, usage: Usage
) -> Iterator[tuple[str, str, Iterable[AuditedToken]]]:
    uses, documents = usage.uses.tolist(), usage.in_documents.tolist()
    tokens = [
        AuditedToken(id, vocabulary.text(id), uses[id], documents[id])
        for id in range(vocabulary.own_start, len(vocabulary))
        if STAGE_OF[vocabulary.kinds[id]] >= 2 and (uses[id] or id not in vocabulary.retired)
    ]
    tokens.sort(key=lambda token: -token.uses)
    unused = [token for token in tokens if not token.uses]
    rare = (token for token in tokens if 0 < token.uses < RARE)
    in_one = (token for token in tokens if token.documents == 1 < usage.documents)
    secret = holding_secrets([token.text for token in tokens])
    personal = (token for token in tokens if token.text in secret or _PERSONAL.search(token.text))
    yield "unused", "Never used", unused
    yield "rare", f"Used fewer than {RARE} times", rare
    yield "one_document", "Used in one document only", in_one
    yield "unreachable", "Not given even for their own text", _unreachable(vocabulary, unused)
    yield "personal", "Shaped like personal data or a key", personal


def _unreachable(vocabulary: Vocabulary, unused: list[AuditedToken]) -> list[AuditedToken]:
    """Compositions that later tokens have shadowed."""
    encode = document_encoder(vocabulary.without_prefix()).encoder.encode
    return [
        token
        for token in unused
        if vocabulary.kinds[token.id] == "composition"
        and token.id not in encode(as_text(vocabulary, token.id))
    ]
