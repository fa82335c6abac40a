"""Finds the tokens that a model would hardly learn, or that could leak the corpus."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Paths, Skipped
from tokstage.counts.excluding import holding_secrets
from tokstage.files import StrPath
from tokstage.measures.usage import Provenance, Usage, measured_texts, provenance_of
from tokstage.operations.diff import encoded_by
from tokstage.option_keywords import ReadingKeywords, Texts
from tokstage.options import Reading
from tokstage.shards.reading import Shards, writer_of
from tokstage.text.secrets import PART_OF_AN_ADDRESS
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import STAGE_OF, Vocabulary

RARE = 10

_RETIRE = "tokstage db retire"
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
    reading = Reading.from_keywords(options)
    vocabulary, found = vocabulary_of(tokenizer), find_corpus(corpus, reading, texts)
    provenance = provenance_of(None if store is None else Path(store), vocabulary)
    (text,) = measured_texts(tokenizer, [found], chat_template)
    done = audit_of(vocabulary, text.usage_in_training(vocabulary, threads, progress), provenance)
    return with_notes_on_shards(replace(done, skipped=text.corpus.skipped), tokenizer, text.shards)


def with_notes_on_shards(found: Audit, tokenizer: Tokenizer, opened: Sequence[Shards]) -> Audit:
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
    provenance: Provenance,
    way_out: str = "Audit the training text.",
) -> Audit:
    """`way_out` ends the note on too little text."""
    adviser = Adviser(vocabulary, provenance)
    findings = []
    for kind, meaning, found in _kinds(vocabulary, usage):
        tokens = tuple(found)
        advice = adviser.advice(kind, [token.id for token in tokens])
        findings.append(Finding(kind, meaning, advice, tokens))
    audit = Audit(usage.documents, usage.bytes, tuple(findings), usage.dropped)
    if first := vocabulary.own_start:
        note = f"The {first:,} IDs of the original tokenizer are left out: the model knows them."
        audit = replace(audit, notes=(note,))
    if shortfall := provenance.shortfall(usage.bytes, _PLENTY):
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
    yield "unreachable", "Never produced, even for their own text", _unreachable(vocabulary, unused)
    yield "personal", "Shaped like personal data or a key", personal


def _unreachable(vocabulary: Vocabulary, unused: list[AuditedToken]) -> list[AuditedToken]:
    """Compositions that later tokens have shadowed."""
    found = [token for token in unused if vocabulary.kinds[token.id] == "composition"]
    encoded = encoded_by(vocabulary, vocabulary, (token.id for token in found))
    return [token for token, ids in zip(found, encoded, strict=True) if token.id not in ids]


class Adviser:
    """Says what would rid a vocabulary of the tokens that an audit found.

    It names a flag only where some token was learned without it. Empty where nothing helps.
    """

    def __init__(self, vocabulary: Vocabulary, provenance: Provenance) -> None:
        self._vocabulary, self._options = vocabulary, vocabulary.profile.options
        self._can_be_built = vocabulary.profile.can_be_built
        self._sizes = [version.size for version in vocabulary.versions]
        self._rules = list(map(provenance.rules_of, vocabulary.versions))
        live = (value for id, value in enumerate(vocabulary.values) if id not in vocabulary.retired)
        self._parts = {part for value in live if isinstance(value, tuple) for part in value}

    def advice(self, kind: str, ids: Sequence[int]) -> str:
        return " and ".join(filter(None, self._remedies(kind, ids))) if ids else ""

    def _remedies(self, kind: str, ids: Sequence[int]) -> Iterator[str]:
        if kind == "personal":
            yield self._with_profile("deny", "--deny REGEX")
        elif kind == "unreachable":
            yield "--profile literal" if self._can_be_built else f"{_RETIRE} --id ID"
        else:
            yield self._for_learned(kind, [id for id in ids if not self._is_required(id)])
            yield "--digits 1" if any(map(self._is_digit_group, ids)) else ""

    def _for_learned(self, kind: str, ids: list[int]) -> str:
        rule, least = ("min_documents", 2) if kind == "one_document" else ("min_count", RARE)
        if any(self._rules_of(id).get(rule, 1) < least for id in ids):
            if kind == "one_document":
                return self._with_profile(rule, f"--min-documents {least}")
            size = "--vocab-size" if self._can_be_built else "--add"
            return f"--min-count {least}" + (f" or a smaller {size}" if kind == "unused" else "")
        if "deny" not in self._options or self._parts.issuperset(ids):
            return ""
        return f"{_RETIRE} {'--unused-in CORPUS' if kind == 'unused' else '--id ID'}"

    def _with_profile(self, option: str, flag: str) -> str:
        return flag if option in self._options else f"--profile literal {flag}"

    def _rules_of(self, id: int) -> dict[str, Any]:
        return self._rules[bisect_right(self._sizes, id)]

    def _is_required(self, id: int) -> bool:
        is_forced = self._vocabulary.text(id) in self._rules_of(id).get("tokens", ())
        return is_forced or self._is_digit_group(id)

    def _is_digit_group(self, id: int) -> bool:
        text = self._vocabulary.text(id)
        has_groups = "digits" in self._options and self._rules_of(id).get("digits", 2) in (2, 3)
        return has_groups and text.isascii() and text.isdigit()
