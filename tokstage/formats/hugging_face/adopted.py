"""An adopted vocabulary as its original's files, patched."""

from tokstage.formats.hugging_face.files import Form
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.adopted import PLAIN_SPECIAL, as_adopted
from tokstage.vocabulary.pipeline import Json

# With these, transformers would rebuild the tokenizer or look for other files.
_DROPPED = ("tokenizer_class", "auto_map", "backend", "is_local", "name_or_path", "vocab_size")


def _config(vocabulary: Vocabulary) -> Json:
    original = as_adopted(vocabulary).original
    config = {k: v for k, v in original.config.items() if k not in _DROPPED and k[-5:] != "_file"}
    if isinstance(config.get("extra_special_tokens"), list):  # which only transformers 5 reads
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    config.setdefault("model_input_names", ["input_ids", "attention_mask"])
    new = {
        id: text for text, id in vocabulary.spellable_specials.items() if id >= len(original.names)
    }
    if new and "added_tokens_decoder" in config:
        added = {str(id): {"content": text, **PLAIN_SPECIAL} for id, text in new.items()}
        config["added_tokens_decoder"] = config["added_tokens_decoder"] | added
    return config


FORM = Form(
    lambda vocabulary, _: as_adopted(vocabulary).tokenizer_json(),
    _config,
    lambda vocabulary, _: as_adopted(vocabulary).names,
    options=(),
)
FILE, FOLDER = FORM.as_file(), FORM.as_folder()
