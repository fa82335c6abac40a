"""Finds the tokens that a model would hardly learn, or that could leak the corpus."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Unpack

from tokstage.corpus.reader import Dropped, Progress, with_chat
from tokstage.corpus.sources import Paths, Skipped, find_corpus
from tokstage.engine.documents import document_encoder
from tokstage.files import StrPath
from tokstage.keywords import ReadingKeywords, Texts
from tokstage.measures.usage import Usage, usage_of
from tokstage.operations.comparing import as_text
from tokstage.options import Reading, take_all
from tokstage.text.personal import PART_OF_AN_ADDRESS, holds_a_key
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import STAGE_OF, Vocabulary

RARE = 10

# An email address, a long number, a telephone number, an IP address, or a home folder.
_PERSONAL = re.compile(
    rf"{PART_OF_AN_ADDRESS}|\d{{9}}|\d{{3}}\)?[ .-]\d{{3,4}}[ .-]\d{{4}}|(\d{{1,3}}\.){{3}}\d"
    r"|[/\\](home|Users)[/\\]\w"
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
    """What to build with instead."""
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


def audit(
    tokenizer: Tokenizer,
    corpus: Paths = None,
    *,
    texts: Texts | None = None,
    chat_template: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadingKeywords],
) -> Audit:
    """Encodes a corpus, as a rule the one to train on, and looks at every Stage 2 and 3 token."""
    reading = take_all(Reading, options)
    vocabulary, found = vocabulary_of(tokenizer), find_corpus(corpus, reading, texts)
    found = with_chat(
        found, None if chat_template is None else os.fspath(chat_template), vocabulary
    )
    usage = usage_of(vocabulary, found, threads, progress)
    return replace(audit_of(vocabulary, usage), skipped=found.skipped)


def audit_of(vocabulary: Vocabulary, usage: Usage) -> Audit:
    uses, documents = usage.uses.tolist(), usage.in_documents.tolist()
    first = vocabulary.own_start  # the model knows those
    tokens = [
        AuditedToken(id, vocabulary.text(id), uses[id], documents[id])
        for id, kind in enumerate(vocabulary.kinds)
        if STAGE_OF[kind] >= 2 and id >= first and id not in vocabulary.retired
    ]
    tokens.sort(key=lambda token: -token.uses)
    unused = [token for token in tokens if not token.uses]
    in_documents, options = "--min-documents 2", vocabulary.profile.options
    if "min_documents" not in options:
        in_documents = f"--profile literal {in_documents}"
    has_numbers = any(token.text.isdigit() and token.uses < RARE for token in tokens)
    numbers = " (--digits 1 for the numbers)" if has_numbers and "digits" in options else ""
    found: dict[tuple[str, str, str], Iterable[AuditedToken]] = {
        ("unused", "Never used", f"--min-count {RARE} or a smaller --vocab-size{numbers}"): unused,
        ("rare", f"Used fewer than {RARE} times", f"--min-count {RARE}{numbers}"): (
            token for token in tokens if 0 < token.uses < RARE
        ),
        ("one_document", "Used in one document only", in_documents): (
            token for token in tokens if token.documents == 1 < usage.documents
        ),
        ("unreachable", "Not given even for their own text", "--profile literal"): _unreachable(
            vocabulary, unused
        ),
        ("personal", "Shaped like personal data or a key", "--deny REGEX"): (
            token for token in tokens if _PERSONAL.search(token.text) or holds_a_key(token.text)
        ),
    }
    findings = tuple(Finding(*names, tuple(listed)) for names, listed in found.items())
    return Audit(usage.documents, usage.bytes, findings, usage.dropped)


def _unreachable(vocabulary: Vocabulary, unused: list[AuditedToken]) -> list[AuditedToken]:
    """Compositions that later tokens have shadowed."""
    encode = document_encoder(vocabulary.without_prefix()).encoder.encode
    return [
        token
        for token in unused
        if vocabulary.kinds[token.id] == "composition"
        and token.id not in encode(as_text(vocabulary, token.id))
    ]
