"""Documents that a program hands over as `texts=`: strings, or batches of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tokstage.corpus.records.texts import OnDrop
from tokstage.errors import CorpusError
from tokstage.keywords import Texts


def encoded_texts(texts: Texts, on_drop: OnDrop | None) -> Iterator[bytes]:
    """Without `on_drop`, what is no text is an error."""
    for place, text in _placed(texts):
        try:
            yield str.encode(text)
            continue
        except TypeError:
            fault, way_out = f"is {type(text).__name__}", "Give strings only, or batches of them"
        except UnicodeEncodeError as error:
            fault, way_out = f"has a lone surrogate at position {error.start}", "Remove it"
        fault = "texts" + "".join(f"[{index}]" for index in place) + " " + fault
        if not on_drop:
            raise CorpusError(f'{fault}. {way_out}, or pass errors="skip".')
        on_drop(fault)


def _placed(texts: Texts) -> Iterator[tuple[tuple[int, ...], Any]]:
    for index, item in enumerate(texts):
        if isinstance(item, str | bytes | Mapping) or not isinstance(item, Iterable):
            yield (index,), _plain(item)
        else:
            yield from (((index, inner), _plain(text)) for inner, text in enumerate(item))


def _plain(value: Any) -> Any:
    """An Arrow array yields scalars of its own."""
    return value.as_py() if hasattr(value, "as_py") else value
