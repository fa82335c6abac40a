"""The reference engine, and what it does for each scheme."""

from collections.abc import Callable
from typing import NamedTuple

from tokstage.engine import interface
from tokstage.engine.reference.counting import Counter
from tokstage.engine.reference.decoding import (
    AdoptedWriter,
    Decoder,
    ExactWriter,
    LiteralWriter,
    MseGlmWriter,
    Writer,
)
from tokstage.engine.reference.encoding import Encoder
from tokstage.engine.reference.longest import Finder, LiteralEncoder
from tokstage.engine.reference.matching import Matcher
from tokstage.engine.reference.reading import valid_prefix
from tokstage.engine.reference.records import merge_records, unpack_records
from tokstage.engine.reference.secrets import secrets
from tokstage.engine.reference.sequences import find_sequences
from tokstage.engine.reference.spans import spans
from tokstage.engine.reference.weighing import weigh
from tokstage.text.scheme import Scheme
from tokstage.vocabulary import Vocabulary


class _Methods(NamedTuple):
    encoder: Callable[[Vocabulary, Callable[[str], None]], interface.Encoder]
    writer: Callable[[Vocabulary, interface.Shown], Writer]


_SCHEMES = {
    "exact": _Methods(Encoder, ExactWriter),
    "literal": _Methods(LiteralEncoder, LiteralWriter),
    "mse-glm": _Methods(Encoder, MseGlmWriter),
}


def methods_for(scheme: Scheme) -> _Methods:
    if scheme.borrowed:
        from tokstage.engine.borrowed import BorrowedEncoder

        return _Methods(BorrowedEncoder, AdoptedWriter)
    if scheme.name not in _SCHEMES:
        raise ValueError(f"this engine does not know the scheme {scheme.name!r}")
    return _SCHEMES[scheme.name]


def _counter(scheme: Scheme) -> Counter:
    methods_for(scheme)
    return Counter(scheme)


REFERENCE = interface.Engine(
    name="Python",
    counter=_counter,
    encoder=lambda vocabulary, on_unknown: methods_for(vocabulary.scheme).encoder(
        vocabulary.for_encoding(), on_unknown
    ),
    decoder=lambda vocabulary: Decoder(vocabulary, methods_for(vocabulary.scheme).writer),
    matcher=Matcher.from_columns,
    finder=Finder,
    weigh=weigh,
    find_sequences=find_sequences,
    spans=spans,
    secrets=secrets,
    valid_prefix=valid_prefix,
    merge_records=merge_records,
    unpack_records=unpack_records,
)
