"""The learner's rules as they travel in a vocabulary file, and what those that stay behind say of
other tokens."""

import json
from collections.abc import Mapping
from typing import Any

from tokstage.errors import OptionError, VocabularyError
from tokstage.learn.steering import denial_test
from tokstage.options import PRIVATE, Growth
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.rules import why_permanent

_WITHHELD = "withheld_patterns"
_STAYING = (*PRIVATE, "weights", "tokens")  # they name people and paths, or show as tokens


def with_travelling_rules(vocabulary: Vocabulary, settings: Mapping[str, Any]) -> Vocabulary:
    """Its newest version with the rules that are not the usual ones. Of patterns, only how many."""
    usual = {spec.name: spec.metadata.get("usual", spec.default) for spec in Growth.specs()}
    names = set(vocabulary.profile.remembered) - set(_STAYING)
    rules = {
        name: value for name, value in settings.items() if name in names and value != usual[name]
    }
    if patterns := sum(bool(each) for name in PRIVATE for each in settings.get(name, ())):
        rules[_WITHHELD] = patterns
    return vocabulary.with_version(rules=json.dumps(rules, sort_keys=True))


def rules_after_taking(theirs: Vocabulary, ours: Mapping[str, Any]) -> dict[str, Any]:
    """What a store with the rules `ours` remembers once it has taken their versions in."""
    names = set(theirs.profile.remembered) - set(_STAYING)
    rules = {name: v for name, v in json.loads(theirs.version.rules).items() if name in names}
    try:
        Growth(**rules)
    except (OptionError, TypeError) as error:
        raise VocabularyError(f"The file's rules were edited: {error}") from None
    return {**ours, **rules} if rules else {}


def notes_on_taking(new: Vocabulary, first: int, ours: Mapping[str, Any]) -> list[str]:
    """For a store with the rules `ours`, which has taken in the tokens from `first` on."""
    patterns = Growth(**{name: ours[name] for name in PRIVATE if name in ours})
    notes = denied_but_live(new, patterns, first)
    if not patterns.denied() and any(_WITHHELD in json.loads(each.rules) for each in new.versions):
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
