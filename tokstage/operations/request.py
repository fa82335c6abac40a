"""What a build and an extension share: the request, its checks, and the report of the result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Corpus, Paths, empty_corpus, find_corpus
from tokstage.counts.counting import Census
from tokstage.counts.counts import Counts
from tokstage.errors import OptionError
from tokstage.keywords import Texts
from tokstage.learn import Learned, learner_for
from tokstage.operations.results import Change
from tokstage.options import PROFILE_OPTIONS, Growth, Reading, Resources, reject_rest, take
from tokstage.text.profile import Profile, families, profile_named
from tokstage.vocabulary import KINDS, RESERVED, Vocabulary
from tokstage.vocabulary.rules import fault_in_name, fault_in_text
from tokstage.vocabulary.specials import named_specials

_HIGH_SPELLED_SHARE = 0.25


@dataclass(frozen=True)
class Request:
    corpus: Corpus
    growth: Growth
    resources: Resources
    name: str | None = None
    note: str | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.name is not None and (fault := fault_in_name(self.name)):
            raise OptionError(f"--name {self.name!r} {fault}. Choose another, such as 'base'.")
        if self.note and (fault := fault_in_text(self.note)):
            raise OptionError(f"--note {fault}. Write it as plain text.")

    def labelled(self, name: str | None, note: str | None, progress: Progress | None) -> "Request":
        return replace(self, name=name, note=note, progress=progress)

    def settings(self) -> dict[str, Any]:
        """The options that decide the result, where they differ from their defaults."""
        return self.growth.changed() | self.corpus.reading.changed()


def make_request(
    paths: Paths,
    texts: Texts | None,
    keywords: Mapping[str, Any],
    without: tuple[str, ...] = (),
) -> Request:
    options = dict(keywords)
    growth = take(Growth, options, without)
    reading, resources = take(Reading, options), take(Resources, options)
    reject_rest(options)
    return Request(find_corpus(paths, reading, texts), growth, resources)


def census_for(vocabulary: Vocabulary, growth: Growth) -> Census:
    known = dict.fromkeys([*RESERVED, *vocabulary.special_ids, *growth.specials])
    specials = tuple(map(str.encode, named_specials(known, growth.allowed_special)))
    return Census(vocabulary.scheme, learner_for(vocabulary, growth).needs_sample, specials)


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
    notes = list(change.notes)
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
        dropped=counts.dropped,
        skipped=request.corpus.skipped,
        notes=tuple(notes),
    )


def check_growth(profile: Profile, growth: Growth) -> None:
    """Refuses what can be seen to be wrong before anything is counted."""
    if growth.stages not in (None, *profile.learners):
        fit = families(lambda other: growth.stages in other.learners)
        raise _not_honoured(profile, f"--stages {growth.stages}", fit)
    for name in growth.changed():
        if name in PROFILE_OPTIONS and name not in profile.options:
            fit = families(lambda other: name in other.options)  # noqa: B023
            raise _not_honoured(profile, growth.flag(name), fit)
    for text in growth.specials:
        if fault := fault_in_text(text):
            raise OptionError(f"--special {text!r} {fault}. Choose another text.")


def _not_honoured(profile: Profile, flag: str, fit: str) -> OptionError:
    return OptionError(
        f"With the profile {profile.family}, {flag} cannot apply. "
        f"Leave it out, or build with --profile {fit}."
    )
