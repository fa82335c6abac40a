"""`exact/1`: whole words, whose spaces are implied. It is the default."""

from tokstage.options import STEERING
from tokstage.text.splitting import WORD_SCHEME
from tokstage.vocabulary.profile import Profile

EXACT = Profile(
    "exact/1",
    WORD_SCHEME,
    learners={2: "tokstage.learn.ranking:LEARNER", 3: f"{__name__}.learner:LEARNER"},
    exports={
        "transformers": f"{__name__}.exports:FOLDER",
        "huggingface": f"{__name__}.exports:FILE",
    },
    options=("byte_fallback", "specials", "words", *STEERING),
    advice="For a new model, use --profile literal: it spends fewer IDs and runs in any stack.",
)
