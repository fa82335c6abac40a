"""Hands schemes and vocabularies to the C engine."""

import sys
from collections.abc import Callable
from functools import cache, partial

import tokstage.engine._native as c
from tokstage.engine.interface import Decoder, Encoder, Engine
from tokstage.errors import OptionError
from tokstage.text.scheme import Scheme
from tokstage.text.secrets import KIND_ODDS, LETTER_ODDS, PREFIXES
from tokstage.vocabulary import KINDS, Value, Vocabulary

_KIND_CODES = {kind: code for code, kind in enumerate(KINDS)}
_SHAPES_OF_SECRETS = bytes(LETTER_ODDS), bytes(KIND_ODDS), tuple(PREFIXES.items())


def native_engine(*, portable: bool) -> Engine:
    if not getattr(sys, "_is_gil_enabled", lambda: True)():  # loading the engine turns it on
        raise OptionError(
            "The C engine needs the GIL, which it releases while it works. "
            "Start Python without PYTHON_GIL=0 and -X gil=0."
        )
    avx2 = c.HAS_AVX2 and not portable

    @cache
    def rules(scheme: Scheme) -> c.Rules:
        classes = scheme.classes().encode("ascii")
        return c.Rules(scheme.name, classes, scheme.folds_case, scheme.longest_unit, avx2)

    def tables(vocabulary: Vocabulary) -> tuple[c.Rules, bytes, tuple[Value, ...], int]:
        codes, values = _KIND_CODES, vocabulary.spelled_values
        if vocabulary.scheme.longest_match:
            codes = codes | {"composition": codes["piece"]}
        kinds = bytes(map(codes.__getitem__, vocabulary.kinds))
        return rules(vocabulary.scheme), kinds, values, vocabulary.stages

    def encoder(vocabulary: Vocabulary, on_unknown: Callable[[str], None]) -> Encoder:
        if vocabulary.scheme.borrowed:
            return _reference().encoder(vocabulary, on_unknown)
        return c.Encoder(*tables(vocabulary.for_encoding()), on_unknown)

    def decoder(vocabulary: Vocabulary) -> Decoder:
        if vocabulary.scheme.borrowed:
            return _reference().decoder(vocabulary)
        return c.Decoder(*tables(vocabulary))

    return Engine(
        name="C, AVX2" if avx2 else "C, portable",
        counter=lambda scheme: c.Counter(rules(scheme)),
        encoder=encoder,
        decoder=decoder,
        matcher=partial(c.Matcher, avx2),
        finder=partial(c.Finder, avx2),
        weigh=c.weigh,
        find_sequences=c.find_sequences,
        spans=c.spans,
        secrets=partial(c.secrets, avx2, *_SHAPES_OF_SECRETS),
        valid_prefix=c.valid_prefix,
        merge_records=c.merge_records,
        unpack_records=c.unpack_records,
    )


def _reference() -> Engine:
    from tokstage.engine.reference import REFERENCE

    return REFERENCE
