"""One column of a Parquet file, a few rows at a time."""

from collections.abc import Iterator

from tokstage.corpus.records.record import Record, key_for, missing_field, text_in
from tokstage.errors import CorpusError

_BATCH_ROWS = 256
_READ_BUFFER = 1 << 20


def parquet_records(name: str, field: str) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise CorpusError(
            f"{name} is Parquet, which needs pyarrow. In the clone, run: pip install '.[parquet]'"
        ) from None
    try:
        with (
            pyarrow.OSFile(name) as source,  # so that no name is taken for a URI
            pyarrow.parquet.ParquetFile(source, buffer_size=_READ_BUFFER, pre_buffer=False) as file,
        ):
            names = file.schema_arrow.names
            column = key_for(field, names) or key_for(field.partition(".")[0], names)
            if column is None:
                bad = missing_field(field, names)
                raise CorpusError(f"{name}: {bad.fault}. Name one with --field.")
            batches = file.iter_batches(_BATCH_ROWS, columns=[column], use_threads=False)
            values = (value for batch in batches for value in batch.column(0).to_pylist())
            for row, value in enumerate(values, 1):
                cell = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
                yield row, text_in({column: cell}, field)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).rstrip(".")
        raise CorpusError(
            f"{name} is a cut-off or damaged Parquet file: {cause}. Fetch it again."
        ) from error
    except (OverflowError, ValueError) as error:  # a time that Python cannot hold
        raise CorpusError(f"{name}: {field!r} is not text. Name another with --field.") from error
