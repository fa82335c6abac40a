"""tokstage inside Hugging Face's `transformers`."""

from tokstage.interop.transformers.growing import grow_embeddings
from tokstage.interop.transformers.healing import PromptHealing
from tokstage.interop.transformers.tokenizer import TokstageTokenizer

__all__ = ["PromptHealing", "TokstageTokenizer", "grow_embeddings"]
