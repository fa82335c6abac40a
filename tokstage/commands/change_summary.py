"""Describes a version, and what a command did to a store."""

import shlex
from collections.abc import Mapping, Sequence

from tokstage.commands.terminal import (
    counted,
    print_fields,
    print_json,
    print_table,
    put,
    say,
    say_list,
    visible,
)
from tokstage.corpus.reader import Dropped
from tokstage.corpus.sources import Skipped
from tokstage.operations.results import ENOUGH_USES, Change
from tokstage.operations.store_api import Store
from tokstage.option_parsing import flag_of
from tokstage.options import Growth
from tokstage.vocabulary import STAGE_OF, Kind

_ITEMS_SHOWN = 5


def ids_by_stage(ids: Mapping[Kind, int], sign: str = "") -> list[tuple[str, str]]:
    stages: dict[str, list[str]] = {}
    for kind, count in ids.items():
        label = f"Stage {STAGE_OF[kind]}" if STAGE_OF[kind] else "Specials"
        stages.setdefault(label, []).append(sign + counted(count, kind))
    return [(label, ", ".join(parts)) for label, parts in stages.items()]


def as_flags(rules: Mapping[str, object]) -> str:
    """The options of a build, as one would type them."""
    words = []
    for name, value in rules.items():
        if value is False:  # only a flag that can be turned off is ever stored so
            words.append(flag_of(f"no_{name}"))
        items = list(filter(None, value if isinstance(value, list) else [value]))
        for item in items[:_ITEMS_SHOWN]:
            words.append(Growth.flag(name))
            if item is not True:
                words.append(shlex.quote(str(item)))
        if len(items) > _ITEMS_SHOWN:
            words.append(f"(and {len(items) - _ITEMS_SHOWN:,} more)")
    return " ".join(words)


def report_skipped(skipped: Sequence[Skipped]) -> None:
    lines = [f"{path} ({reason})" for path, reason in skipped]
    say_list(f"Skipped {counted(len(lines), 'file')}:", lines)


def report_dropped(dropped: Dropped) -> None:
    """Even --quiet does not hide these."""
    if dropped.count:
        say(f"Dropped {counted(dropped.count, 'document')}{':' if dropped.reasons else '.'}")
    for reason in dropped.reasons:
        say(f"  {reason}")


def report_unread(skipped: Sequence[Skipped], dropped: Dropped, quiet: bool) -> None:
    report_skipped(() if quiet else skipped)
    report_dropped(dropped)


def report_change(
    store: Store, verb: str, as_json: bool, quiet: bool, lists_all: bool = False
) -> None:
    change = store.last_change
    assert change is not None
    if as_json:
        print_json(change)
    report_dropped(change.dropped)
    if quiet:
        return
    if not as_json:
        state = f"version {change.version}, {counted(change.vocab_size, 'ID')}"
        put(visible(f"{verb if change.new_version else 'No new version in'} {store.path}: {state}"))
        print_fields(_fields_of(change))
        if change.tokens:
            print_table(["id", "kind", "text"], [(t.id, t.kind, t.text) for t in change.tokens])
        if change.sizes:
            put()
            columns = ["IDs added", "saved", f"used {ENOUGH_USES} times or more, enough to train"]
            sizes = [(added, f"{share:.1%}", used) for added, share, used in change.sizes]
            print_table(columns, sizes)
        if change.retired and lists_all:
            rows = [(t.id, t.kind, t.text, t.frequency, len(t.new_ids) - 1) for t in change.retired]
            print_table(["id", "kind", "text", "seen as a whole word", "extra IDs per use"], rows)
    report_skipped(change.skipped)
    say_list("Counted by an earlier run, and not again:", change.already_counted)
    say_list("Edited since an earlier run; the old and the new text both count:", change.edited)
    for note in change.notes:
        say(note)


def _fields_of(change: Change) -> list[tuple[str, str]]:
    rows = ids_by_stage(change.added, sign="+" if change.version > 1 else "")
    if change.files:
        read = [counted(change.files, "file"), counted(change.bytes, "byte")]
        if change.documents != change.files:
            read.insert(1, counted(change.documents, "document"))
        rows.insert(0, ("Read", ", ".join(read)))
    if change.secrets:
        shapes = "like a key, a card number or an email address"
        rows.append(("Left out", f"{counted(change.secrets, 'string')} {shapes}"))
    if change.spelled_share is not None:
        rows.append(("Spelling", f"{change.spelled_share:.1%} of the corpus's IDs"))
    if change.changed_share is not None:
        changed = f"{change.changed_share:.1%} of the given text's passages encode differently"
        rows.append(("Changed", changed))
    for number, (folder, share) in enumerate(change.saved_shares.items()):
        rows.append(("" if number else "Saved", f"{share:.1%} of the IDs of {folder}"))
    if change.retired:
        rows.append(("Retired", counted(len(change.retired), "token")))
    return [*rows, ("Fingerprint", change.fingerprint)]
