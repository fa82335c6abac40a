"""A vocabulary as GGUF, for llama.cpp: alone, or with a model's weights."""
