"""Rules are the options that outlast their command: a store remembers them for its extensions,
and most travel to its copies. `Growth` marks each, and this is all that is done with them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tokstage.errors import OptionError, VocabularyError
from tokstage.options import PRIVATE, PROFILE_OPTIONS, Growth
from tokstage.vocabulary import Version, Vocabulary
from tokstage.vocabulary.profile import Profile
from tokstage.vocabulary.vocabulary import FOR_ANSWERS

Rules = Mapping[str, Any]

_RULES = {spec.name: spec for spec in Growth.specs() if "rule" in spec.metadata}
_ADDED_UP = [name for name, spec in _RULES.items() if spec.default == ()]
_WITHHELD = "withheld_patterns"


def default_rules(profile: Profile) -> dict[str, Any]:
    """Every rule that it honours, as it is where no one has given it."""
    return {
        name: profile.defaults.get(name, [] if name in _ADDED_UP else spec.default)
        for name, spec in _RULES.items()
        if name in profile.options or name not in PROFILE_OPTIONS
    }


def usual_shapes(is_free: bool) -> dict[str, Any]:
    keys = ("usual", "if_free") if is_free else ("usual",)
    return {n: s.metadata[key] for key in keys for n, s in _RULES.items() if key in s.metadata}


def with_remembered(growth: Growth, remembered: Rules) -> Growth:
    """Lists add to those that the store remembers, and other options replace theirs."""
    given = growth.stated()
    remembered = {**remembered, **{name: [] for name in PRIVATE if "" in given.get(name, ())}}
    for name in (name for name in _ADDED_UP if name in given):
        earlier = [each for each in remembered.get(name, ()) if each not in given[name]]
        given[name] = earlier + given[name]
    return replace(growth, **remembered | given)


def rules_to_record(profile: Profile, growth: Growth, earlier: Rules) -> dict[str, Any]:
    """For a run's settings. A return to a default stands there too, or the old value would hold."""
    values = growth.values()
    return {
        name: values[name]
        for name, default in default_rules(profile).items()
        if values[name] != default or name in earlier
    }


def rules_in_force(profile: Profile, runs: Iterable[tuple[str, Rules]]) -> dict[str, Any]:
    """Those that are not the defaults. `runs` are actions and their settings, the latest first."""
    defaults = default_rules(profile)
    for action, settings in runs:
        rules = {name: settings[name] for name in defaults if name in settings}
        if rules or action == "extend":
            return {name: value for name, value in rules.items() if value != defaults[name]}
    return {}


def with_rules_stated(profile: Profile, action: str, settings: Rules) -> dict[str, Any]:
    """For a run that is copied under another action, which no longer shows that it set them."""
    return {**(default_rules(profile) if action == "extend" else {}), **settings}


def rules_of_version(profile: Profile, version: Version, earlier: Rules) -> dict[str, Any]:
    """For one that came from elsewhere, with no run of its own. It holds those that travel."""
    travelled, travelling = json.loads(version.rules), _usual_travelling(profile, {})
    staying = {name: value for name, value in earlier.items() if name not in travelling}
    return staying | {name: travelled[name] for name in travelling if name in travelled}


def with_travelling_rules(vocabulary: Vocabulary, settings: Rules) -> Vocabulary:
    """Its newest version with the rules that are not the usual ones. Of patterns, only how many."""
    usual = _usual_travelling(vocabulary.profile, settings) | {FOR_ANSWERS: False}
    rules = {
        name: settings[name] for name in usual if settings.get(name) not in (None, usual[name])
    }
    if patterns := sum(bool(each) for name in PRIVATE for each in settings.get(name, ())):
        rules[_WITHHELD] = patterns
    return vocabulary.with_version(rules=json.dumps(rules, sort_keys=True))


def rules_after_taking(theirs: Vocabulary, ours: Rules, common: str = "{}") -> dict[str, Any]:
    """What a store with the rules `ours` records as it takes their versions in: each rule that
    they changed since the last version in common, whose rules were `common`, and else its own."""
    before, after = json.loads(common), json.loads(theirs.version.rules)
    was_usual, usual = (_usual_travelling(theirs.profile, each) for each in (before, after))
    rules = dict(ours)
    for name in usual:
        if (before.get(name), was_usual[name]) != (after.get(name), usual[name]):
            rules[name] = after.get(name, usual[name])
    try:
        return rules_to_record(
            theirs.profile, Growth(**{**theirs.profile.defaults, **rules}), rules
        )
    except (OptionError, TypeError) as error:
        raise VocabularyError(f"The file's rules were edited: {error}") from None


def has_withheld_patterns(vocabulary: Vocabulary) -> bool:
    return any(_WITHHELD in json.loads(version.rules) for version in vocabulary.versions)


def _usual_travelling(profile: Profile, rules: Rules) -> dict[str, Any]:
    shapes = usual_shapes(bool(rules.get("free")))
    return {
        name: shapes.get(name, default)
        for name, default in default_rules(profile).items()
        if _RULES[name].metadata["rule"] == "travels"
    }
