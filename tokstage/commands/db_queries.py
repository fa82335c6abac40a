"""The commands that read a store."""

import math
from itertools import islice
from typing import Annotated

from typer import Argument, Option

from tokstage.commands.change_summary import as_flags, ids_by_stage
from tokstage.commands.flags import DEFAULT_DB, AsJson, At, Db
from tokstage.commands.terminal import (
    coloured,
    counted,
    print_csv,
    print_fields,
    print_json,
    print_objects,
    print_table,
    progress_lines,
    put,
    quoted,
    say,
    say_list,
    visible,
)
from tokstage.errors import LimitError, OptionError
from tokstage.operations.store_api import Store, database_of
from tokstage.store.connection import damaged
from tokstage.store.lineage import Lineage
from tokstage.store.user_sql import running_query

_LONGEST_TABLE = 100_000


def info(db: Db = DEFAULT_DB, at: At = None, as_json: AsJson = False) -> None:
    """Describe a version: its size, stages and fingerprint."""
    found = Store.open(db).info(at=at)
    if as_json:
        print_json(found)
        return
    name = f" ({found.name})" if found.name else ""
    totals = (found.files, "file"), (found.bytes, "byte"), (found.units, "distinct unit")
    partial = " (partial: some tokens were imported)" if found.partial_counts else ""
    print_fields(
        [
            ("Version", f"{found.version} of {found.versions}{name}"),
            ("Profile", f"{found.profile}, {found.stages} stages"),
            *([("Rules", as_flags(found.rules))] if found.rules else []),
            ("Size", counted(found.vocab_size, "ID")),
            *ids_by_stage(found.ids),
            *([("Retired", counted(found.retired, "ID"))] if found.retired else []),
            ("Counted", ", ".join(counted(*total) for total in totals) + partial),
            ("Fingerprint", found.fingerprint),
        ]
    )


def log(db: Db = DEFAULT_DB, at: At = None, as_json: AsJson = False) -> None:
    """List the versions, oldest first."""
    entries = Store.open(db).log(at=at)
    if as_json:
        print_json(entries)
        return
    print_table(
        ["version", "name", "stages", "IDs", "added", "retired", "fingerprint", "created", "note"],
        [
            (
                e.version,
                e.name,
                e.stages,
                e.vocab_size,
                e.added,
                e.retired,
                e.fingerprint[:12],
                e.created_at,
                e.note,
            )
            for e in entries
        ],
        plain=("name", "note"),
    )


def diff(
    old: Annotated[str, Argument(metavar="OLD", help="The older version.")],
    new: Annotated[
        str | None, Argument(metavar="[NEW]", help="The newer one; by default, the newest.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List the tokens that one version added to another, with their older IDs."""
    found = Store.open(db).diff(old, new)
    if as_json:
        print_json(found)
        return
    is_lifted = found.old.stages < found.new.stages
    stages = f", {found.old.stages} stages to {found.new.stages}" if is_lifted else ""
    added = counted(len(found.tokens), "new ID")
    retired = f", {len(found.retired):,} retired" if found.retired else ""
    put(f"Version {found.old.version} to {found.new.version}: {added}{stages}{retired}")
    rows = [(t.id, t.kind, t.text, " ".join(map(str, t.old_ids))) for t in found.tokens]
    if rows or not found.retired:
        print_table(["id", "kind", "text", "was"], rows)
    if found.retired:
        print_table(["retired", "kind", "text"], [(t.id, t.kind, t.text) for t in found.retired])


def top(
    limit: Annotated[int, Option("--top", "-n", metavar="N", help="How many units to list.")] = 20,
    content_words: Annotated[
        bool, Option("--content-words", help="Leave out stopwords, numbers and punctuation.")
    ] = False,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
) -> None:
    """List the most frequent units, and their IDs where they have one."""
    units = Store.open(db).top(limit, content_words=content_words, at=at)
    if as_json:
        print_json(units)
    elif units:
        rows = [(u.frequency, u.text, "word" if u.starts_word else "piece", u.id) for u in units]
        print_table(["count", "text", "as", "id"], rows)
    elif limit:
        say("Nothing to list. A vocabulary file, or a store imported from one, has no counts.")


def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="One statement that only reads.")],
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Run a read-only query. The views `vocabulary` and `lineage` are the place to start."""
    if as_json and as_csv:
        raise OptionError("Choose --json or --csv, not both.")
    store = Store.open(db)
    with running_query(database_of(store), query, (), at) as (columns, found):
        rows = (list(map(_printable, row)) for row in found)
        if as_json:
            print_objects(columns, rows)
        elif as_csv:
            print_csv(columns, rows)
        elif len(table := list(islice(rows, _LONGEST_TABLE + 1))) <= _LONGEST_TABLE:
            print_table(columns, table)
        else:
            raise LimitError(
                f"The query gives more than the {_LONGEST_TABLE:,} rows that a table holds. "
                "Add a LIMIT, or pass --csv or --json, which have no limit."
            )


def _printable(cell: object) -> object:
    """JSON has neither blobs nor infinity."""
    if isinstance(cell, bytes):
        return cell.hex()
    return str(cell) if isinstance(cell, float) and math.isinf(cell) else cell


def verify(db: Db = DEFAULT_DB, at: At = None, as_json: AsJson = False) -> None:
    """Check a store or a vocabulary file, from its pages to its fingerprints."""
    store = Store.open(db)
    with progress_lines("Verifying", quiet=False):
        faults, unchecked = store.verify(at=at), store.unchecked()
    if as_json:
        print_json({"ok": not faults, "faults": faults, "unchecked": unchecked})
    elif not faults:
        put(visible(" ".join([f"{db} is sound.", *unchecked])))
    if faults:
        say_list(f"{counted(len(faults), 'fault')}:", faults)
        raise damaged(db, "it failed verification")


def lineage(
    token: Annotated[str | None, Argument(metavar="[TOKEN]", help="A token's text.")] = None,
    id: Annotated[
        int | None, Option("--id", metavar="ID", help="A token's ID, instead of its text.")
    ] = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
) -> None:
    """Draw a token's recipe, down to its characters."""
    trees = Store.open(db).lineage(token, id=id, at=at)
    if as_json:
        print_json(trees)
    else:
        for tree in trees:
            _draw(tree)


def _draw(tree: Lineage, branch: str = "", trunk: str = "") -> None:
    facts = f"{tree.kind} {tree.id}, version {tree.version}"
    if tree.frequency is not None:
        facts += f", seen {counted(tree.frequency, 'time')}"
        facts += " as a whole word" if tree.stage == 2 else ""
    put(f"{branch}{coloured(quoted(tree.text), tree.stage)}  ({facts})")
    for number, part in enumerate(tree.parts, 1):
        fork, below = ("└─ ", "   ") if number == len(tree.parts) else ("├─ ", "│  ")
        _draw(part, trunk + fork, trunk + below)
