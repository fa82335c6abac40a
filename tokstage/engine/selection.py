"""Chooses an engine, and imports only that one."""

import os
import sys
from functools import cache, partial

from tokstage.engine.interface import Engine
from tokstage.errors import OptionError
from tokstage.text.secrets import KIND_ODDS, LETTER_ODDS, PREFIXES
from tokstage.text.splitting import Scheme
from tokstage.vocabulary import KINDS, Value, Vocabulary

_KIND_CODES = {kind: code for code, kind in enumerate(KINDS)}
_SHAPES_OF_SECRETS = bytes(LETTER_ODDS), bytes(KIND_ODDS), tuple(PREFIXES.items())


def current_engine() -> Engine:
    """The engine that `TOKSTAGE_ENGINE` names; by default the fastest that is installed."""
    return engine_named(os.environ.get("TOKSTAGE_ENGINE", "").lower())


@cache
def engine_named(name: str) -> Engine:
    if name not in ("", "c", "portable", "python"):
        raise OptionError(f"TOKSTAGE_ENGINE must be c, portable or python, not {name!r}.")
    if name != "python":
        try:
            return _native_engine(portable=name == "portable")
        except ImportError as error:
            if name:
                raise OptionError(
                    f"TOKSTAGE_ENGINE={name}, but the C engine did not load ({error}). "
                    "Install a C compiler, then install tokstage again."
                ) from error
    from tokstage.engine.reference import REFERENCE

    return REFERENCE


def _native_engine(*, portable: bool) -> Engine:
    """Hands schemes and vocabularies to the C engine."""
    import tokstage.engine._native as c

    if not getattr(sys, "_is_gil_enabled", lambda: True)():  # loading the engine turns it on
        raise OptionError(
            "The C engine needs the GIL, which it releases while it works. "
            "Start Python without PYTHON_GIL=0 and -X gil=0."
        )
    avx2 = c.HAS_AVX2 and not portable

    @cache
    def lexer(scheme: Scheme) -> c.Lexer:
        classes = scheme.classes().encode("ascii")
        return c.Lexer(scheme.name, classes, scheme.folds_case, scheme.longest_unit, avx2)

    def tables(vocabulary: Vocabulary) -> tuple[c.Lexer, bytes, tuple[Value, ...], int]:
        codes, values = _KIND_CODES, vocabulary.spelled_values
        if vocabulary.scheme.longest_match:
            codes = codes | {"composition": codes["piece"]}
        kinds = bytes(map(codes.__getitem__, vocabulary.kinds))
        return lexer(vocabulary.scheme), kinds, values, vocabulary.stages

    return Engine(
        name="C, AVX2" if avx2 else "C, portable",
        counter=lambda scheme: c.Counter(lexer(scheme)),
        encoder=lambda vocabulary, on_unknown: c.Encoder(
            *tables(vocabulary.for_encoding()), on_unknown
        ),
        decoder=lambda vocabulary: c.Decoder(*tables(vocabulary)),
        matcher=partial(c.Matcher, avx2),
        finder=partial(c.Finder, avx2),
        weigh=c.weigh,
        find_sequences=c.find_sequences,
        shaped=c.shaped,
        tally=c.tally,
        spans=c.spans,
        secrets=partial(c.secrets, avx2, *_SHAPES_OF_SECRETS),
        valid_prefix=c.valid_prefix,
        json_texts=c.json_texts,
        merge_records=c.merge_records,
        unpack_records=c.unpack_records,
    )
