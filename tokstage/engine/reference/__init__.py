"""The engine in plain Python: the statement of the rules, the oracle for the C engine, and the
fallback where there is no compiler."""

from collections.abc import Callable
from typing import NamedTuple

from tokstage.engine import interface
from tokstage.engine.interface import Writer
from tokstage.engine.reference.counting import (
    Counter,
    find_sequences,
    merge_records,
    shaped,
    tally,
    unpack_records,
    weigh_pool,
)
from tokstage.engine.reference.decoding import (
    ExactWriter,
    LiteralWriter,
    MseGlmWriter,
    ReferenceDecoder,
)
from tokstage.engine.reference.encoding import (
    Encoder,
    Finder,
    LiteralEncoder,
    Matcher,
    json_texts,
    spans,
    valid_prefix,
)
from tokstage.engine.reference.secrets import find_secrets
from tokstage.text.splitting import Scheme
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
    decoder=lambda vocabulary: ReferenceDecoder(vocabulary, methods_for(vocabulary.scheme).writer),
    matcher=Matcher.from_columns,
    finder=Finder,
    weigh=weigh_pool,
    find_sequences=find_sequences,
    shaped=shaped,
    tally=tally,
    spans=spans,
    secrets=find_secrets,
    valid_prefix=valid_prefix,
    json_texts=json_texts,
    merge_records=merge_records,
    unpack_records=unpack_records,
)
