"""What a build and an extension share: the request and its checks."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tokstage.chat.messages import no_answers, with_chat
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Progress, listed_texts
from tokstage.corpus.sources import Corpus, Paths, empty_corpus, named_format
from tokstage.counts.counting import CountSpec, count_weighted, matches
from tokstage.counts.counts import Counts, merge_counts
from tokstage.counts.excluding import HOLE, holding_secrets
from tokstage.counts.sample import sample_size_for
from tokstage.counts.word_table import counts_of, read_table
from tokstage.errors import OptionError
from tokstage.learn.learner import Learned, learner_for, special_entries
from tokstage.learn.rules import Rules, has_withheld_patterns, rules_to_record
from tokstage.learn.steering import denial_test
from tokstage.operations.results import Change
from tokstage.option_keywords import Texts
from tokstage.option_parsing import GivenOptions, bytes_in, flag_of
from tokstage.options import (
    PRIVATE,
    PROFILE_OPTIONS,
    Expecting,
    FrequenciesOf,
    Growth,
    Lists,
    Reading,
    Resources,
)
from tokstage.profiles.registry import families, profile_named
from tokstage.text.chunks import with_marks
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.profile import Profile
from tokstage.vocabulary.validation import fault_in_name, fault_in_text, why_permanent

NO_STAGE_3 = "With no corpus only Stage 2 can grow, since Stage 3 is learned from text."
EARLIER_DEFAULTS = {"byte_fallback": False, "min_count": 1, "allow_secrets": True}
"""What held for a run of release 0.3.0 or before whose stored settings do not say."""
TEMPLATE_DIGEST = "chat_template_sha256"
_HIGH_SPELLED_SHARE = 0.25


def digest_of(content: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Request:
    corpus: Corpus
    growth: Growth
    resources: Resources
    table: Mapping[str, int] | None = None
    """Words and their counts."""
    name: str | None = None
    note: str | None = None
    progress: Progress | None = None
    expecting: Expecting = field(default_factory=Expecting)
    frequencies: FrequenciesOf | None = None

    @property
    def table_digest(self) -> str | None:
        return digest_of(self.table) if self.table else None

    def settings(self, profile: Profile, earlier: Rules) -> dict[str, Any]:
        """The options that decide the result, where they differ from their defaults or from the
        `earlier` rules. A file that an option names stands there by its content.

        `allow_secrets` always stands, which tells a run from those that had `EARLIER_DEFAULTS`.
        """
        growth, chat = self.growth, self.corpus.chat
        more = {
            "counts": self.table_digest,
            TEMPLATE_DIGEST: chat and digest_of(chat.sources),
            "by_cost": bool(self.frequencies),
        }
        return {
            **growth.changed(),
            **rules_to_record(profile, growth, earlier),
            **self.corpus.reading.changed(),
            **{name: value for name, value in more.items() if value},
            "allow_secrets": growth.allow_secrets,
        }

    def count(self, vocabulary: Vocabulary) -> Counts:
        spec, weights = count_spec_for(vocabulary, self.growth), self.growth.weight_by_glob()
        counts = count_weighted(self.corpus, weights, spec, self.resources, self.progress)
        listed = self.table or {}
        left_out = holding_secrets(list(listed)) if spec.cuts_secrets else set()
        counts = replace(counts, secrets=counts.secrets + len(left_out))
        left_out.update(word for word in listed if any(p.search(word) for p in spec.ignored))
        table = {word: count for word, count in listed.items() if word not in left_out}
        return merge_counts([counts, counts_of(table, spec.scheme)]) if table else counts


def check_label(name: str | None, note: str | None) -> None:
    if name is not None and (fault := fault_in_name(name)):
        raise OptionError(f"--name {name!r} {fault}. Choose another, such as 'base'.")
    if note and (fault := fault_in_text(note)):
        raise OptionError(f"--note {fault}. Write it as plain text.")


def require_free_name(vocabulary: Vocabulary, name: str | None) -> None:
    if name and any(version.name == name for version in vocabulary.versions):
        raise OptionError(f"A version is named {name!r} already. Choose another --name.")


def make_request(
    paths: Paths,
    texts: Texts | None,
    given: GivenOptions,
    name: str | None,
    note: str | None,
    progress: Progress | None,
) -> Request:
    check_label(name, note)
    growth, reading, lists = given[Growth], given[Reading], given[Lists]
    resources, expecting = given[Resources], given[Expecting]
    if lists.token_file is not None:
        separator = None if named_format(lists.token_file, Reading()) else "\n"
        listed = listed_texts(lists.token_file, reading, separator=separator)
        growth = replace(growth, tokens=(*growth.tokens, *listed))
    corpus = find_corpus(paths, reading, texts)
    for glob in growth.weight_by_glob():
        if not any(matches(glob, source) for source in corpus.sources):
            raise OptionError(f"--weight {glob} matches no file of the corpus. Check the pattern.")
    table = None if lists.counts is None else read_table(lists.counts, reading)
    return Request(corpus, growth, resources, table, name, note, progress, expecting)


def _with_specials(vocabulary: Vocabulary, growth: Growth) -> Vocabulary:
    return vocabulary.extended(special_entries(vocabulary, growth), vocabulary.stages)


def with_chats(request: Request, vocabulary: Vocabulary) -> Request:
    """The template may use the specials that this very request adds."""
    if not (template := request.growth.chat_template):
        return request
    known = _with_specials(vocabulary, request.growth)
    corpus = with_chat(
        request.corpus, template, known, "answers" if request.growth.answers else "whole"
    )
    return replace(request, corpus=corpus)


def count_spec_for(vocabulary: Vocabulary, growth: Growth) -> CountSpec:
    known = _with_specials(vocabulary, growth)
    specials = tuple(map(str.encode, known.named_specials(growth.allowed_special)))
    specials += tuple(map(with_marks, known.spellable_specials if growth.chat_template else ()))
    specials += (HOLE,) if growth.ignored() else ()
    learner = learner_for(vocabulary, growth)
    sampled = learner.needs_sample
    if growth.sample_size is not None and not sampled:
        raise OptionError("Two stages take no sample. Leave --sample-size out, or pass --stages 3.")
    adopted = vocabulary.own_start
    size = sample_size_for((growth.vocab_size or len(vocabulary) + (growth.add or 0)) - adopted)
    if not sampled or (growth.answers and growth.sample_size is None):
        size = 1 << 20
    elif growth.sample_size is not None:
        size = bytes_in(growth.sample_size, "--sample-size")
    sampled |= bool(vocabulary.versions)  # an extension measures what it changes
    by_document = learner.tells_documents_apart or (growth.min_documents or 1) > 1
    return CountSpec(
        vocabulary.scheme,
        sampled,
        specials,
        size,
        by_document,
        ignored=tuple(growth.ignored()),
        cuts_secrets=not growth.allow_secrets,
        only_answers=growth.answers,
    )


def require_documents(request: Request) -> None:
    growth = request.growth
    if (growth.min_documents or 1) > 1 and growth.has_size and not request.corpus.sources:
        raise OptionError(
            "--min-documents needs text, since counts tell no documents apart. "
            "Give a corpus, or pass --min-documents 1."
        )


def require_text(request: Request, counts: Counts) -> None:
    if counts.characters:
        return
    if request.growth.answers and any(receipt.documents for receipt in counts.receipts):
        raise no_answers("--answers")
    raise empty_corpus(request.corpus, counts.dropped.reasons)


def with_corpus(change: Change, request: Request, counts: Counts, learned: Learned) -> Change:
    """Adds what was read to `change`, and any advice that follows from it."""
    growth = request.growth
    notes = [*change.notes, *learned.notes]
    if any(growth.deny) and not any(growth.ignore) and "deny" in growth.given:
        notes.append(
            "--deny leaves the text in the counts, and its fragments may be learned. To keep a "
            "name out, use --ignore."
        )
    if "\r" in counts.characters:
        notes.append("The corpus has CRLF or CR line ends, kept as they are; see --newlines lf.")
    if (learned.spelled_share or 0) > _HIGH_SPELLED_SHARE:
        can_lift = change.stages < max(profile_named(change.profile).learners)
        remedy = "A larger --vocab-size or --stages 3" if can_lift else "A larger --vocab-size"
        notes.append(f"Much goes to spelling. {remedy} would spend fewer IDs.")
    return replace(
        change,
        files=len(counts.receipts),
        documents=sum(receipt.documents for receipt in counts.receipts),
        bytes=sum(receipt.size for receipt in counts.receipts),
        spelled_share=learned.spelled_share,
        secrets=counts.secrets,
        dropped=counts.dropped,
        skipped=request.corpus.skipped,
        notes=tuple(notes),
    )


def check_growth(profile: Profile, growth: Growth) -> None:
    """Refuses what can be seen to be wrong before anything is counted."""
    if growth.stages not in (None, *profile.learners):
        fit = families(lambda other: growth.stages in other.learners)
        raise _not_honoured(profile, f"--stages {growth.stages}", fit)
    for name, value in growth.changed().items():
        is_honoured = name in profile.options or profile.defaults.get(name) is value
        if name in PROFILE_OPTIONS and not is_honoured:
            fit = families(lambda other: name in other.options)  # noqa: B023
            flag = flag_of(f"no_{name}") if value is False else growth.flag(name)
            raise _not_honoured(profile, flag, fit)
    for text in growth.specials:
        if fault := fault_in_text(text):
            raise OptionError(f"--special {text!r} {fault}. Choose another text.")


def _not_honoured(profile: Profile, flag: str, fit: str) -> OptionError:
    other = f"build with --profile {fit}" if fit else "start the store with `tokstage db adopt`"
    return OptionError(
        f"With the profile {profile.family}, {flag} cannot apply. Leave it out, or {other}."
    )


def notes_on_taking(new: Vocabulary, first: int, ours: Rules) -> list[str]:
    """For a store with the rules `ours`, which has taken in the tokens from `first` on."""
    patterns = Growth(**{name: ours[name] for name in PRIVATE if name in ours})
    notes = denied_but_live(new, patterns, first)
    if not patterns.denied() and has_withheld_patterns(new):
        notes.append(
            "Warning: this was learned under --deny or --ignore patterns, which no file gives "
            "away. Ask for them, and give them to your next extension."
        )
    return notes


def denied_but_live(vocabulary: Vocabulary, growth: Growth, first: int = 0) -> list[str]:
    if not (is_denied := denial_test(growth)):
        return []
    ids = (id for id in range(first, len(vocabulary)) if id not in vocabulary.retired)
    texts = (vocabulary.text(id) for id in ids if not why_permanent(vocabulary, id))
    found = list(filter(is_denied, texts))
    return [
        f"Warning: tokens that --deny or --ignore forbids are in use, such as {text!r} "
        f"({len(found):,} in all). End that with `tokstage db retire --match`."
        for text in found[:1]
    ]
