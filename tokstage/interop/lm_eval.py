"""Runs lm-evaluation-harness so that it scores a choice rightly on a model with phrases.

    python -m tokstage.interop.lm_eval --model tokstage --model_args pretrained=DIR --tasks TASK

The harness encodes a question with its choice, and takes what follows the question's length for the
choice. A phrase across that cut loses the choice's first words, or all of it.
"""

from tokstage.extras import optional_module

_registry, _models, _main = (
    optional_module(f"lm_eval.{name}", "lm-eval", ImportError)
    for name in ("api.registry", "models.huggingface", "__main__")
)
_HFLM = _models.HFLM


class PhraseLM(_HFLM):  # type: ignore[misc,valid-type]
    """The harness's model `hf`, with its arguments."""

    def _encode_pair(self, context: str, continuation: str) -> tuple[list[int], list[int]]:
        """Where a token spans the cut, the choice is encoded alone."""
        known, scored = super()._encode_pair(context, continuation)
        if known + scored == self.tok_encode(context + continuation):
            return known, scored
        choice = context[len(context.rstrip()) :] + continuation
        # After a line feed, since SentencePiece would put a space before the start of a text.
        start = self.tok_encode("\n", add_special_tokens=False)
        ids = self.tok_encode("\n" + choice, add_special_tokens=False)
        is_apart = ids[: len(start)] == start
        alone = ids[len(start) :] if is_apart else self.tok_encode(choice, add_special_tokens=False)
        return known, alone


_registry.register_model("tokstage")(PhraseLM)

if __name__ == "__main__":
    _main.cli_evaluate()
