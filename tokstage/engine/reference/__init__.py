"""The engine in plain Python: the statement of the rules, the oracle for the C engine, and the
fallback where there is no compiler."""

from tokstage.engine.interface import Engine
from tokstage.engine.reference.counting import Counter
from tokstage.engine.reference.decoding import Decoder
from tokstage.engine.reference.encoding import Encoder
from tokstage.engine.reference.matching import Matcher
from tokstage.engine.reference.reading import valid_prefix
from tokstage.engine.reference.records import merge_records, unpack_records

REFERENCE = Engine(
    name="Python",
    counter=Counter,
    encoder=Encoder,
    decoder=Decoder,
    matcher=Matcher.from_columns,
    valid_prefix=valid_prefix,
    merge_records=merge_records,
    unpack_records=unpack_records,
)
