"""What a build and an extension share: the request, its checks, and the report of the result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tokstage.corpus.reader import Progress, listed_texts, with_chat
from tokstage.corpus.sources import Corpus, Paths, empty_corpus, find_corpus, named_format
from tokstage.counts.counting import Census
from tokstage.counts.counts import Counts, merge_counts
from tokstage.counts.ignoring import HOLE
from tokstage.counts.sample import sample_size_for
from tokstage.counts.secrets import holding_secrets
from tokstage.counts.table import counts_of, digest_of, read_table
from tokstage.counts.weighting import count_weighted, matches
from tokstage.declaring import bytes_in, flag_of, reject_rest, take
from tokstage.errors import OptionError
from tokstage.keywords import Texts
from tokstage.learn import Learned, learner_for
from tokstage.learn.stage1 import special_entries
from tokstage.operations.results import Change
from tokstage.options import PROFILE_OPTIONS, Expecting, Growth, Lists, Reading, Resources
from tokstage.text.partition import with_marks
from tokstage.text.profile import Profile, families, profile_named
from tokstage.vocabulary import KINDS, Vocabulary
from tokstage.vocabulary.rules import fault_in_name, fault_in_text
from tokstage.vocabulary.specials import named_specials

NO_STAGE_3 = "With no corpus only Stage 2 can grow, since Stage 3 is learned from text."
EARLIER_DEFAULTS = {"byte_fallback": False, "min_count": 1, "allow_secrets": True}
"""What held for a run of release 0.3.0 or before whose stored settings do not say."""
_HIGH_SPELLED_SHARE = 0.25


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

    def settings(self) -> dict[str, Any]:
        """The options that decide the result, where they differ from their defaults.

        `allow_secrets` always stands, which tells a run from those that had `EARLIER_DEFAULTS`.
        """
        table = {"counts": digest_of(self.table)} if self.table else {}
        growth = self.growth.changed() | {"allow_secrets": self.growth.allow_secrets}
        return growth | self.corpus.reading.changed() | table

    def count(self, vocabulary: Vocabulary) -> Counts:
        census, weights = census_for(vocabulary, self.growth), self.growth.weight_by_glob()
        counts = count_weighted(self.corpus, weights, census, self.resources, self.progress)
        listed = self.table or {}
        left_out = holding_secrets(list(listed)) if census.cuts_secrets else set()
        counts = replace(counts, secrets=counts.secrets + len(left_out))
        left_out.update(word for word in listed if any(p.search(word) for p in census.ignored))
        table = {word: count for word, count in listed.items() if word not in left_out}
        return merge_counts([counts, counts_of(table, census.scheme)]) if table else counts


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
    keywords: Mapping[str, Any],
    name: str | None,
    note: str | None,
    progress: Progress | None,
    without: tuple[str, ...] = (),
) -> Request:
    check_label(name, note)
    options = dict(keywords)
    growth = take(Growth, options, without)
    reading, resources = take(Reading, options), take(Resources, options)
    lists, expecting = take(Lists, options), take(Expecting, options)
    reject_rest(options)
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
    return replace(request, corpus=with_chat(request.corpus, template, known))


def census_for(vocabulary: Vocabulary, growth: Growth) -> Census:
    known = _with_specials(vocabulary, growth)
    specials = tuple(
        map(str.encode, named_specials(known.spellable_specials, growth.allowed_special))
    )
    specials += tuple(map(with_marks, known.spellable_specials if growth.chat_template else ()))
    specials += (HOLE,) if growth.ignored() else ()
    learner = learner_for(vocabulary, growth)
    sampled = learner.needs_sample
    if growth.sample_size is not None and not sampled:
        raise OptionError("Two stages take no sample. Leave --sample-size out, or pass --stages 3.")
    adopted = vocabulary.own_start
    size = sample_size_for((growth.vocab_size or len(vocabulary) + (growth.add or 0)) - adopted)
    if not sampled:
        size = 1 << 20
    elif growth.sample_size is not None:
        size = bytes_in(growth.sample_size, "--sample-size")
    sampled |= bool(vocabulary.versions)  # an extension measures what it changes
    by_document = learner.tells_documents_apart or (growth.min_documents or 1) > 1
    return Census(
        vocabulary.scheme,
        sampled,
        specials,
        size,
        by_document,
        ignored=tuple(growth.ignored()),
        cuts_secrets=not growth.allow_secrets,
    )


def require_documents(request: Request) -> None:
    if (
        (request.growth.min_documents or 1) > 1
        and request.growth.has_size
        and not request.corpus.sources
    ):
        raise OptionError(
            "--min-documents needs text, since counts tell no documents apart. "
            "Give a corpus, or pass --min-documents 1."
        )


def require_text(corpus: Corpus, counts: Counts) -> None:
    if not counts.characters:
        raise empty_corpus(corpus, counts.dropped.reasons)


def change_between(old: Vocabulary, new: Vocabulary, notes: Sequence[str] = ()) -> Change:
    added = Counter(new.kinds[len(old) :])
    return Change(
        version=new.version.number,
        profile=new.profile.name,
        stages=new.stages,
        vocab_size=len(new),
        fingerprint=new.version.fingerprint,
        new_version=len(new.versions) > len(old.versions),
        added={kind: added[kind] for kind in KINDS if added[kind]},
        notes=tuple(notes),
    )


def with_corpus(change: Change, request: Request, counts: Counts, learned: Learned) -> Change:
    """Adds what was read to `change`, and any advice that follows from it."""
    notes = [*change.notes, *learned.notes]
    if (
        any(request.growth.deny)
        and not any(request.growth.ignore)
        and "deny" in request.growth.given
    ):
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
    return OptionError(
        f"With the profile {profile.family}, {flag} cannot apply. "
        f"Leave it out, or build with --profile {fit}."
    )
