"""`adopted/1`: a pretrained model's BPE is version 1, and merges and phrases follow it."""

from dataclasses import replace

from tokstage.options import STEERING
from tokstage.text.splitting import WORD_SCHEME
from tokstage.vocabulary.profile import Profile

ADOPTED = Profile(
    "adopted/1",
    replace(WORD_SCHEME, own_bytes=True),
    learners=dict.fromkeys((2, 3), f"{__name__}.learner:LEARNER"),
    exports={
        "transformers": f"{__name__}.exports:FOLDER",
        "huggingface": f"{__name__}.exports:FILE",
        "gguf": f"{__name__}.exports:GGUF",
    },
    vocabulary=f"{__name__}.vocabulary:AdoptedVocabulary",
    validator=f"{__name__}.vocabulary:AdoptedValidator",
    codec=f"{__name__}.codec:AdoptedCodec",
    options=("specials", "answers", "min_documents", *STEERING),
    file_format=3,
    can_be_built=False,
    reports_savings=True,
    loss_message="The original tokenizer has no tokens for {characters}, so they are lost.",
)
