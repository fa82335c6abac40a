"""Tells which files in a folder of `datasets`, Spark or Dask are not its data."""

import json
import re
from pathlib import Path

from tokstage.errors import CorpusError

# What marks a folder as the work of `datasets`, or of Spark or Dask; and what is then no data.
_BOOKKEEPING = {
    r"dataset_dict\.json": r"dataset_dict\.json",
    r".*\.arrow": r"state\.json|dataset_info\.json|cache-.*\.arrow",
    r"part[-.]\d.*|.*\.parquet|\w+=.*": (
        r"_(SUCCESS|(common_|spark_)?metadata|temporary|(started|committed)_\w+)"
    ),
}
_SAVED = re.compile(r"data-\d+-of-\d+\.arrow")


def no_data_among(folder: str, names: list[str]) -> dict[str, str]:
    """Those of a folder's entries, each with what it is."""
    found: dict[str, str] = {}
    for sign, own in _BOOKKEEPING.items():
        if any(map(re.compile(sign).fullmatch, names)):
            bookkeeping = filter(re.compile(own).fullmatch, names)
            found |= dict.fromkeys(bookkeeping, "a data set's own bookkeeping")
    if "state.json" in names and (saved := set(filter(_SAVED.fullmatch, names))):
        stale = saved - _listed_in(Path(folder, "state.json"))
        found |= dict.fromkeys(stale, "left by an earlier save")
    return found


def _listed_in(state: Path) -> set[str]:
    """`save_to_disk` does not remove the files that it no longer lists."""
    try:
        return {each["filename"] for each in json.loads(state.read_bytes())["_data_files"]}
    except (LookupError, TypeError, ValueError):
        raise CorpusError(
            f"{state} does not list the data set's files. Save it again, or name its .arrow files."
        ) from None
