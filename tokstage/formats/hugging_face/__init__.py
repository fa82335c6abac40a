"""A vocabulary as the `tokenizer.json` of Hugging Face, alone or in a folder for transformers."""
