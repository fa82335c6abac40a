"""`literal/1`: every token is a fixed string, and encoding takes the longest that matches."""

from dataclasses import replace

from tokstage.options import SHAPES, STEERING
from tokstage.text.splitting import WORD_SCHEME
from tokstage.vocabulary.profile import Profile

LITERAL = Profile(
    "literal/1",
    replace(WORD_SCHEME, name="literal", own_bytes=True, longest_match=True),
    learners=dict.fromkeys((3, 2), f"{__name__}.learner:LEARNER"),
    exports={
        "transformers": f"{__name__}.exports:FOLDER",
        "huggingface": f"{__name__}.exports:FILE",
        "gguf": f"{__name__}.exports:GGUF",
    },
    vocabulary=f"{__name__}.vocabulary:LiteralVocabulary",
    validator=f"{__name__}.vocabulary:LiteralValidator",
    codec=f"{__name__}.vocabulary:LiteralCodec",
    options=("byte_fallback", "specials", "min_documents", *SHAPES, *STEERING),
    largest_size=2_000_000,  # the C engine's tree holds not many more strings
)
