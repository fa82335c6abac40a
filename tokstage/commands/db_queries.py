"""The commands that read a store."""

from tokstage.commands.flags import DEFAULT_DB, At, Db, Json
from tokstage.commands.summary import ids_by_stage
from tokstage.commands.terminal import counted, print_fields, print_json


def info(db: Db = DEFAULT_DB, at: At = None, as_json: Json = False) -> None:
    """Describe a version: its size, stages and fingerprint."""
    from tokstage import Store

    found = Store.open(db).info(at=at)
    if as_json:
        print_json(found)
        return
    name = f" ({found.name})" if found.name else ""
    totals = (found.files, "file"), (found.bytes, "byte"), (found.units, "distinct unit")
    partial = " (partial: some tokens were imported)" * found.partial_counts
    print_fields(
        [
            ("Version", f"{found.version} of {found.versions}{name}"),
            ("Profile", f"{found.profile}, {found.stages} stages"),
            ("Size", counted(found.vocab_size, "ID")),
            *ids_by_stage(found.ids),
            ("Counted", ", ".join(counted(*total) for total in totals) + partial),
            ("Fingerprint", found.fingerprint),
        ]
    )
