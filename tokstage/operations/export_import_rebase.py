"""Export, import and rebase: how copies of a vocabulary stay in step."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from tokstage.errors import OptionError, OutputError, StoreError, VocabularyError
from tokstage.files import Outputs, is_blank, read_at_most, remove_stale_drafts
from tokstage.formats import vocabulary_file
from tokstage.formats.export import OWN_FORMAT, Export, Saved, plain_export
from tokstage.learn.rules import rules_after_taking, with_travelling_rules
from tokstage.operations.redact import LIMITS, take_redaction, with_traces
from tokstage.operations.redacted_text import reconciled, remembered
from tokstage.operations.request import notes_on_taking
from tokstage.operations.results import Change, Exported, change_between
from tokstage.options import Exporting
from tokstage.profiles.registry import families
from tokstage.store.connection import is_database, require_file
from tokstage.store.creating import new_store, store_in
from tokstage.store.loading import load_vocabulary, read_saved, read_vocabulary
from tokstage.store.queries import word_limit
from tokstage.store.state import opened_state, stored_runs
from tokstage.store.transactions import driver_of, opened
from tokstage.store.writing import Run, commit
from tokstage.vocabulary import VersionRef, Vocabulary
from tokstage.vocabulary.ancestry import (
    blanked_by,
    contains,
    fast_forward,
    last_common_version,
    rebased,
    with_blanks_retired,
)
from tokstage.vocabulary.profile import Profile
from tokstage.vocabulary.vocabulary import FOR_ANSWERS


def load_saved(path: Path, at: VersionRef = None) -> Saved:
    """One version of a store or a file, with the `--words` that was last asked for by then."""
    require_file(path)
    if not is_database(path):
        saved = read_saved(path)
        chosen = saved.vocabulary.at(at)
        is_newest = chosen.version == saved.vocabulary.version
        return Saved(chosen, saved.word_limit if is_newest else None)
    with opened(path) as connection:
        vocabulary = read_vocabulary(driver_of(connection), path, at)
        return Saved(vocabulary, word_limit(connection, vocabulary.version))


def export(path: Path, target: Path, format: str, at: VersionRef, exporting: Exporting) -> Exported:
    saved = load_saved(path, at)
    chosen = export_for(saved.vocabulary.profile, format)
    for name in exporting.changed():
        if name not in chosen.options:
            raise OptionError(
                f"The format {format} has no place for {exporting.flag(name)}. Leave it out; "
                "`tokstage db export --help` names the formats that do."
            )
    if not is_blank(target) and is_database(target):
        raise OutputError(f"{target} is a database, and is never overwritten. Choose another name.")
    if chosen.is_earlier is None and not is_blank(target):
        saved = saved._replace(vocabulary=_replacement(target, format, saved.vocabulary, path))
    elif chosen.is_earlier and not chosen.is_earlier(target, saved.vocabulary):
        with suppress(VocabularyError):
            _require_format(target, read_saved(target), format)
        raise OutputError(
            f"{target} holds something other than an earlier export of this vocabulary in the "
            f"format {format}. Choose another name, or move it away."
        )
    return Exported(target, tuple(chosen.write(saved, target, exporting)))


def export_for(profile: Profile, format: str) -> Export:
    if format == OWN_FORMAT:
        return plain_export(lambda saved: vocabulary_file.serialize(saved.vocabulary))
    if format in profile.exports:
        found: Export = resolve_name(profile.exports[format])
        return found
    formats = " or ".join([OWN_FORMAT, *profile.exports])
    if fit := families(lambda other: format in other.exports):
        raise VocabularyError(
            f"The format {format} cannot express the profile {profile.name}. "
            f"Export --format {formats}, or build a store with --profile {fit}."
        )
    raise OptionError(f"--format must be {formats}, not {format!r}.")


def _replacement(file: Path, format: str, ours: Vocabulary, path: Path) -> Vocabulary:
    """Our tokens under the file's own versions, which others may have pinned, and then ours."""
    try:
        saved = read_saved(file)
    except VocabularyError as error:
        raise OutputError(
            f"{file} exists and is not a sound vocabulary file, so it may hold what this store "
            "lacks. Choose another name, or move it away."
        ) from error
    _require_format(file, saved, format)
    if blanked_by(saved.vocabulary, ours):
        raise OutputError(
            f"{file} was redacted, and this store still holds the text. Take the redaction in "
            "with `tokstage db import`, or with `tokstage db rebase` if both have grown."
        )
    ours, theirs, *_ = reconciled(ours, saved.vocabulary, remembered(_runs_of(path)))
    if not contains(ours, theirs):
        raise OutputError(
            f"{file} holds tokens that this store lacks, at this version. Take them in with "
            "`tokstage db import`, or with `tokstage db rebase` if both have grown."
        )
    return fast_forward(theirs, ours)


def _runs_of(path: Path) -> Sequence[Run]:
    if not is_database(path):
        return []
    with opened(path) as connection:
        return stored_runs(connection, path)


def _require_format(file: Path, saved: Saved, format: str) -> None:
    if saved.format != format:
        raise OutputError(
            f"{file} is in the format {saved.format}. Keep that, or choose another name."
        )


def import_file(path: Path, file: Path, at: VersionRef = None) -> Change:
    return import_saved(path, load_saved(file, at), str(file))


def import_saved(path: Path, saved: Saved, file: str) -> Change:
    theirs, run = saved.vocabulary, Run("import", {}, target_words=saved.word_limit)
    if not path.exists():
        with new_store(path) as connection:
            commit(connection, theirs, [run._replace(settings=rules_after_taking(theirs, {}))])
        notes = notes_on_taking(theirs, 0, {})
        if any(map(theirs.is_blank, theirs.retired)):
            notes.append(
                "Warning: this was redacted, and no file tells of what. Ask, and give that text "
                "to your extensions as --ignore, or they may learn it again."
            )
        return change_between(theirs.prefix(0), theirs, notes)

    remove_stale_drafts(path)
    with opened_state(path, write=True) as state:
        stored, runs, rules = state.vocabulary, state.runs, state.rules
        ours, theirs, removal, blanks = reconciled(stored, theirs, remembered(runs))
        if contains(ours, theirs):
            new, notes = ours, [f"{path} already has every token of {file}."]
            known_limits = None, word_limit(state.connection, ours.version)
            if ours == stored and (len(ours) > len(theirs) or saved.word_limit in known_limits):
                return change_between(ours, ours, notes)
        elif contains(theirs, ours):
            new = fast_forward(ours, theirs)
            notes = notes_on_taking(new, len(ours), rules)
            run = run._replace(settings=rules_after_taking(new, rules, ours.version.rules))
        else:
            raise _grew_apart(path, file, ours, theirs)
        new = with_blanks_retired(new) if removal else new
        if run.target_words is None:  # the size that was last asked for holds on
            run = run._replace(target_size=runs[-1].target_size)
        if ours == stored:
            commit(state.driver, new, [run], onto=state)
        else:
            notes += take_redaction(state, new, removal, run)
    return change_between(ours, new, notes + blanks)


def _grew_apart(path: Path, file: str, ours: Vocabulary, theirs: Vocabulary) -> StoreError:
    common = last_common_version(ours, theirs)
    if ours.origin != theirs.origin:
        what = "profiles" if ours.profile != theirs.profile else "original tokenizers"
        return StoreError(f"{path} and {file} have different {what}. Import into a new --db.")
    history = "have no version in common"
    if common:
        history = f"grew apart after version {common.number} ({common.fingerprint[:12]})"
    return StoreError(
        f"{path} and {file} {history}. Join them in a new store with "
        f"`tokstage db rebase {file} --out NEW.db --remap MAP.npy`."
    )


def rebase(path: Path, file: Path, out: Path, remap: Path) -> Change:
    from tokstage.formats.remap import serialize_remap

    if out.resolve() == remap.resolve():
        raise OptionError("--out and --remap name the same file. Give each its own.")
    theirs = load_vocabulary(file)
    with opened_state(path) as source, Outputs() as outputs:
        stored = source.vocabulary
        ours, theirs, removal, blanks = reconciled(stored, theirs, remembered(source.runs))
        new, new_ids = rebased(ours, theirs)
        common = last_common_version(ours, theirs)
        rules = rules_after_taking(theirs, source.rules, common.rules if common else "{}")
        if new is not theirs:
            has_answers = any(new_ids[id] >= len(theirs) for id in ours.answer_ids)
            new = with_travelling_rules(new, rules | {FOR_ANSWERS: has_answers})
        new = with_blanks_retired(new) if removal else new
        runs = [_with_room_for(new, run).copied_by("rebase", new.profile) for run in source.runs]
        runs[-1] = runs[-1]._replace(settings=runs[-1].settings | rules)
        warnings = notes_on_taking(new, 0, source.rules)
        if ours != stored:
            runs, warnings = with_traces(runs, removal), [*warnings, *LIMITS]
        runs = list(map(removal.from_run, runs))
        data = serialize_remap(new_ids)
        has_map = remap.is_file() and read_at_most(remap, len(data)) == data
        if has_map and _holds(out, new):  # as after a signal that waited for both
            return change_between(new, new, [f"{out} and {remap} hold this rebase already."])
        # The map comes first. If it alone outlasts a kill, the same command can run again.
        outputs.write(remap, data, replace=remove_stale_drafts(out) and has_map)
        with store_in(outputs.draft(out, replace=False), out) as connection:
            commit(connection, new, runs, removal.from_counts(source.counts))
    moved = sum(old != new for old, new in enumerate(new_ids))
    note = f"{moved:,} of our {len(ours):,} IDs moved; {remap} maps each old ID to its new one."
    return change_between(theirs, new, [note, *blanks, *warnings])


def _holds(path: Path, vocabulary: Vocabulary) -> bool:
    is_store = not is_blank(path) and is_database(path)
    return is_store and load_vocabulary(path).versions == vocabulary.versions


def _with_room_for(vocabulary: Vocabulary, run: Run) -> Run:
    if run.target_words is None:
        return run
    return run._replace(target_words=max(run.target_words, len(vocabulary.unit_ids)))
