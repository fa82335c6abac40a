"""How two copies of a vocabulary relate, judged by their tokens and never by version numbers."""

from collections.abc import Iterable
from itertools import accumulate, product

from tokstage.errors import VocabularyError
from tokstage.vocabulary.vocabulary import KINDS, Entry, Version, Vocabulary, blank_text


def shared_size(ours: Vocabulary, theirs: Vocabulary) -> int:
    """How many IDs, from 0, mean the same in both."""
    if ours.origin != theirs.origin:
        return 0
    pairs = zip(ours.entries(), theirs.entries(), strict=False)
    differing = (id for id, (own, other) in enumerate(pairs) if own != other)
    return next(differing, min(len(ours), len(theirs)))


def last_common_version(ours: Vocabulary, theirs: Vocabulary) -> Version | None:
    """Our newest version that `theirs` holds whole."""
    size = shared_size(ours, theirs)
    held = None
    for each in ours.versions:
        if (
            each.size > size
            or each.stages > theirs.stages
            or not theirs.retired.issuperset(each.retired)
        ):
            break
        held = each
    return held


def contains(newer: Vocabulary, older: Vocabulary) -> bool:
    return last_common_version(older, newer) == older.version


def ancestor(vocabulary: Vocabulary, digest: str, size: int) -> Vocabulary | None:
    """Its first `size` tokens, if they have that fingerprint. They need not be a version here."""
    for version in vocabulary.versions:
        if version.is_known_as(digest):
            return vocabulary.at(version.number)
    so_far = accumulate((version.retired for version in vocabulary.versions), initial=())
    for retired, stages in product(dict.fromkeys(so_far), range(vocabulary.stages, 1, -1)):
        older = vocabulary.prefix(0).extended(vocabulary.entries()[:size], stages, None, retired)
        if older.versions and older.version.fingerprint == digest:
            return older
    return None


def blanked_by(redacted: Vocabulary, copy: Vocabulary) -> list[int]:
    """The IDs of `copy` that became blanks in `redacted`, which its old fingerprints prove."""
    shared = (
        version.size
        for version in reversed(redacted.versions)
        if any(ancestor(copy, digest, version.size) for digest in version.formerly)
    )
    return [id for id in range(next(shared, 0)) if redacted.is_blank(id) and not copy.is_blank(id)]


def with_blanks_throughout(old: Vocabulary, ids: Iterable[int]) -> Vocabulary:
    """Each version keeps its number, and is still known by the fingerprint that it had."""
    entries, new = old.with_blanks(ids).entries(), old.prefix(0)
    for version in old.versions:
        added = entries[len(new) : version.size]
        new = new.extended(added, version.stages, version.name, version.retired)
        earlier = (*version.formerly, version.fingerprint)
        formerly = tuple(each for each in earlier if each != new.version.fingerprint)
        new = new.with_version(formerly=formerly, rules=version.rules)
    return new


def with_blanks_retired(old: Vocabulary) -> Vocabulary:
    """With one more version, if some became blanks while they were in use."""
    new = old.extended((), old.stages, None, filter(old.is_blank, range(len(old))))
    return new.with_version(rules=old.version.rules)


def fast_forward(ours: Vocabulary, theirs: Vocabulary) -> Vocabulary:
    """Ours, then each later version of `theirs`, which must contain it.

    A version loses its name if ours has that name already.
    """
    retired: set[int] = set()
    for version in theirs.versions:
        retired.update(version.retired)
        if version.size >= len(ours) and version.stages >= ours.stages and retired >= ours.retired:
            taken = any(own.name == version.name for own in ours.versions)
            entries = theirs.entries(len(ours))[: version.size - len(ours)]
            new = ours.extended(entries, version.stages, None if taken else version.name, retired)
            if new is not ours:
                ours = new.with_version(formerly=version.formerly, rules=version.rules)
    return ours


def rebased(ours: Vocabulary, theirs: Vocabulary) -> tuple[Vocabulary, list[int]]:
    """Theirs, then the tokens that only we have; and the new ID for each of our IDs."""
    if ours.profile != theirs.profile:
        raise VocabularyError(
            f"The profiles differ: {ours.profile.name} and {theirs.profile.name}. "
            "Only vocabularies of one profile can be joined."
        )
    if shared_size(ours, theirs) < ours.own_start:
        raise VocabularyError("They adopted different tokenizers, and so cannot be joined.")
    ids = {theirs.identity(id, entry): id for id, entry in enumerate(theirs.entries())}
    new_ids = [0] * len(ours)
    added: list[Entry] = []

    def appending_order(id: int) -> tuple[int, str]:
        kind = ours.kinds[id]
        rank = KINDS.index("word" if kind == "piece" else kind)
        return rank, ours.text(id) if kind == "char" else ""

    for id in sorted(range(len(ours)), key=appending_order):
        kind, value = ours.kinds[id], ours.values[id]
        entry = (kind, tuple(new_ids[part] for part in value) if type(value) is tuple else value)
        identity = ours.identity(id, entry)
        if identity not in ids:
            entry = ("special", blank_text(len(ids))) if ours.is_blank(id) else entry
            ids[identity] = len(ids)
            added.append(entry)
        new_ids[id] = ids[identity]
    stages = max(ours.stages, theirs.stages)
    retired = theirs.extended(added, stages).with_holders(
        [*theirs.retired, *(new_ids[id] for id in ours.retired)]
    )
    return theirs.extended(added, stages, None, retired), new_ids
