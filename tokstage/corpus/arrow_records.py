"""Some columns of a Parquet or Arrow file, a few rows at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tokstage.corpus.records import CALLS, TOOLS, Columns, Records, key_for, missing_field
from tokstage.errors import CorpusError
from tokstage.extras import optional_module

_BATCH_ROWS = 256
_READ_BUFFER = 1 << 20
_PARQUET_FRAME = 12
_FREE_FORM = (TOOLS, CALLS, "function_call", "content")
_AS_BYTES = {"string": "binary", "large_string": "large_binary"}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def parquet_records(
    name: str, wanted: Columns, groups: range | None = None, first_row: int = 1
) -> Iterator[Records]:
    with _parquet_file(name) as file:
        columns = _columns(name, wanted, file.schema_arrow.names)
        batches = file.iter_batches(_BATCH_ROWS, groups, columns, use_threads=False)
        yield from _numbered(name, batches, first_row, wanted)


def row_groups(name: str) -> list[tuple[int, int]]:
    """The rows and the unpacked bytes of each."""
    with _parquet_file(name) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return [(group.num_rows, group.total_byte_size) for group in groups]


def arrow_records(name: str, wanted: Columns) -> Iterator[Records]:
    """From a stream, as `datasets` saves it, or from a Feather file."""
    with _opened(name, "Arrow") as source:
        slices = (
            batch.slice(start, _BATCH_ROWS)
            for batch in _arrow_batches(name, source, wanted)
            for start in range(0, batch.num_rows, _BATCH_ROWS)
        )
        yield from _numbered(name, slices, 1, wanted)


def _arrow_batches(name: str, source: Any, wanted: Columns) -> Iterator[Any]:
    """Streams may follow one another. A file's footer lists only its own batches."""
    from pyarrow import ipc

    def columns_of(reader: Any, batches: Iterable[Any]) -> Iterator[Any]:
        columns = _columns(name, wanted, reader.schema.names)
        return (_checked(each.select(columns)) for each in batches)

    if source.read_at(6, 0) == b"ARROW1":
        if _holds(source, b"ARROW1ARROW1\0\0\xff\xff\xff\xff", source.size()):
            raise _joined(name)
        reader = ipc.open_file(source)
        yield from columns_of(reader, map(reader.get_batch, range(reader.num_record_batches)))
        return
    if source.read_at(8, max(source.size() - 8, 0)) != _END_OF_STREAM:
        raise OSError("it ends too soon, or goes on past its end")
    source.seek(0)
    while source.tell() < source.size():
        reader = ipc.open_stream(source)
        yield from columns_of(reader, reader)


def _holds(source: Any, border: bytes, stop: int) -> bool:
    """`border` is where one file of a format ends and another begins."""
    return any(
        border in source.read_at(min(_READ_BUFFER, stop - at) + len(border), at)
        for at in range(0, stop, _READ_BUFFER)
    )


def _joined(name: str) -> CorpusError:
    return CorpusError(f"{name} is several files joined into one. Give them one by one.")


@contextmanager
def _opened(name: str, kind: str) -> Iterator[Any]:
    pyarrow = optional_module("pyarrow", "parquet", CorpusError)
    try:
        with pyarrow.OSFile(name) as source:  # so that no name is taken for a URI
            yield source
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).strip().rstrip(".")
        raise CorpusError(
            f"{name} is a cut-off or damaged {kind} file: {cause}. Fetch it again."
        ) from error


@contextmanager
def _parquet_file(name: str) -> Iterator[Any]:
    with _opened(name, "Parquet") as source:
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(
            source, buffer_size=_READ_BUFFER, pre_buffer=False, page_checksum_verification=True
        )
        if _has_a_second_start(source, file.metadata):
            raise _joined(name)
        yield file


def _has_a_second_start(source: Any, metadata: Any) -> bool:
    """The last footer of joined files would be applied to the first one's bytes."""
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    held = sum(g.column(n).total_compressed_size for g in groups for n in range(g.num_columns))
    spare = source.size() - held - metadata.serialized_size
    return spare > _PARQUET_FRAME and _holds(source, b"\0PAR1PAR1\x15", spare)


def _columns(name: str, wanted: Columns, names: list[str]) -> list[str]:
    found = {
        field: key_for(field, names) or key_for(field.partition(".")[0], names)
        for field in wanted.fields
    }
    missing = [field for field, column in found.items() if column is None]
    if missing and (not wanted.are_chats or len(missing) == len(found)):
        raise CorpusError(
            f"{name}: {missing_field(missing[0], names).fault}. Name one with --field."
        )
    columns = [*found.values(), TOOLS] if wanted.are_chats else found.values()
    return [each for each in dict.fromkeys(columns) if each and each in names]


def _checked(batch: Any) -> Any:
    """Arrow trusts the offsets in a file unless it is asked to check them."""
    batch.validate(full=True)
    return batch


def _numbered(name: str, batches: Iterator[Any], row: int, wanted: Columns) -> Iterator[Records]:
    for batch in batches:
        numbers = range(row, row := row + batch.num_rows)
        if texts := _texts_in(batch, wanted.only_key):
            yield Records(numbers, texts, are_texts=True)
            continue
        try:
            values = batch.to_pylist()
        except UnicodeError:
            raise
        except (OverflowError, ValueError) as error:  # a time that Python cannot hold
            raise CorpusError(f"{name}: a field is not text. Name another with --field.") from error
        if wanted.are_chats or "arrow.json" in str(batch.schema):
            values = [_as_json(value, batch.schema, wanted.are_chats) for value in values]
        yield Records(numbers, values)


def _texts_in(batch: Any, key: str | None) -> list[bytes]:
    """Those of a column of plain strings, as they lie. Any other column gives none."""
    column = batch.column(0) if batch.schema.names == [key] else None
    if column is None or column.null_count or str(column.type) not in _AS_BYTES:
        return []
    column.validate(full=True)  # as UTF-8
    texts: list[bytes] = column.view(_AS_BYTES[str(column.type)]).to_pylist()
    return texts


def _as_json(value: Any, type: Any, is_chat: bool, drops_nulls: bool = False) -> Any:
    """The value as it was before a table gave all rows one shape.

    A struct has the keys of every row, with null where a row had none, so within a chat's tools and
    calls those go. `datasets` keeps other values of mixed shapes as JSON text.
    """
    if isinstance(value, dict):
        return {
            key: _as_json(
                item, type.field(key).type, is_chat, drops_nulls or (is_chat and key in _FREE_FORM)
            )
            for key, item in value.items()
            if not (drops_nulls and item is None)
        }
    if isinstance(value, list) and hasattr(type, "item_type"):  # a map
        return {key: _as_json(item, type.item_type, is_chat, drops_nulls) for key, item in value}
    if isinstance(value, list) and hasattr(type, "value_type"):
        return [_as_json(item, type.value_type, is_chat, drops_nulls) for item in value]
    is_json = isinstance(value, str) and getattr(type, "extension_name", "") == "arrow.json"
    return json.loads(value) if is_json else value
