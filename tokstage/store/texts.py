"""All the text in a store that came from a user or a corpus."""

import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, inspect, select

from tokstage.store import schema
from tokstage.vocabulary import RESERVED
from tokstage.vocabulary.vocabulary import blank

ORIGINAL = "the adopted tokenizer"

_AT_ONCE = 10_000
_COLUMNS = {
    "a count": schema.word_frequencies.c.text,
    "a version's name": schema.versions.c.name,
    "a note": schema.versions.c.note,
    "a path": schema.sources.c.path,
}
_CHARACTERS = {"a character": schema.characters, "a count": schema.character_frequencies}
_JSON = {"a setting": schema.runs.c.settings, ORIGINAL: schema.originals.c.tokenizer}


def stored_texts(connection: Connection) -> Iterator[tuple[str, list[str]]]:
    """Some texts at a time, with what they are."""
    for place, column in _JSON.items():
        if not inspect(connection).has_table(column.table.name):  # as in formats 1 and 2
            continue
        documents = map(json.loads, connection.scalars(select(column)))
        yield place, [text for document in documents for text in _strings(document)]
    for place, table in _CHARACTERS.items():
        yield place, list(map(chr, connection.scalars(select(table.c.code_point))))
    no_bytes = select(schema.tokens).join(schema.id_allocations)
    tokens = connection.execute(no_bytes.where(schema.id_allocations.c.kind != "byte"))
    yield "a token", [text for id, text in tokens if text not in (*RESERVED, blank(id)[1])]
    for place, column in _COLUMNS.items():
        texts = connection.scalars(select(column).where(column.is_not(None)))
        yield from ((place, list(some)) for some in texts.partitions(_AT_ONCE))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
