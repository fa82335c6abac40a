"""tokstage inside Hugging Face's `transformers`."""

from tokstage.interop.transformers.tokenizer import TokstageTokenizer
from tokstage.models import PromptHealing, grow_embeddings

__all__ = ["PromptHealing", "TokstageTokenizer", "grow_embeddings"]
