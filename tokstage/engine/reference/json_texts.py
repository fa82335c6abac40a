"""One field of many lines of JSON."""

from collections.abc import Sequence

import orjson


def json_texts(lines: Sequence[bytes], key: str) -> list[bytes] | None:
    try:
        return [orjson.loads(line)[key].encode() for line in lines]
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
