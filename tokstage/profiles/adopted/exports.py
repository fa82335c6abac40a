"""An adopted vocabulary as its original's files, patched, and as GGUF for llama.cpp."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokstage.errors import ModelError, VocabularyError
from tokstage.formats.export import Saved
from tokstage.formats.gguf import add_template, gguf_export, gguf_library, writing
from tokstage.formats.model_folder import adds_bos, template_for, too_few_rows
from tokstage.formats.tokenizer_json import PLAIN_SPECIAL, Json
from tokstage.formats.transformers_folder import Form
from tokstage.options import Exporting
from tokstage.profiles.adopted.vocabulary import AdoptedVocabulary, as_adopted
from tokstage.vocabulary import Vocabulary

# With these, transformers would rebuild the tokenizer or look for other files.
_DROPPED = ("tokenizer_class", "auto_map", "backend", "is_local", "name_or_path", "vocab_size")
_NOTE = "llama.cpp splits a prompt by its own rules, so the model reads merges but no phrases."
_TOKENS, _TYPES, _MERGES, _SCORES = (
    f"tokenizer.ggml.{key}" for key in ("tokens", "token_type", "merges", "scores")
)
_SCORE_STEP = 2**-20  # the least that float32 is sure to tell apart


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
    is_plain_bpe=lambda vocabulary: vocabulary.stages == 2,
)
FILE, FOLDER = FORM.as_file(), FORM.as_folder()


def _add_vocabulary(writer: Any, any_vocabulary: Vocabulary, types: Any) -> None:
    vocabulary = as_adopted(any_vocabulary)
    original, pipeline = vocabulary.original, vocabulary.original.pipeline
    writer.add_tokenizer_model("gpt2" if pipeline.is_byte_level else "llama")
    writer.add_token_list(_names_of(vocabulary))
    writer.add_token_types(_types_of(vocabulary, types))
    if not pipeline.is_byte_level:
        writer.add_token_scores([-rank for rank in _ranks_of(vocabulary)])
        writer.add_add_space_prefix(pipeline.prefix != "never")
    elif pipeline.family:
        writer.add_tokenizer_pre(pipeline.family.in_llama_cpp)
        writer.add_token_merges(_merges_of(vocabulary))
    else:
        raise VocabularyError(
            "tokstage does not know llama.cpp's name for this tokenizer's pattern. Give --model a "
            "file from llama.cpp's converter."
        )
    writer.add_add_bos_token(
        adds_bos(original.tokenizer) or bool(original.config.get("add_bos_token"))
    )


def _types_of(vocabulary: AdoptedVocabulary, types: Any) -> list[int]:
    is_byte_level = vocabulary.original.pipeline.is_byte_level
    by_kind = {"special": types.CONTROL} | ({} if is_byte_level else {"byte": types.BYTE})
    found = [by_kind.get(kind, types.NORMAL) for kind in vocabulary.kinds]
    for id in (id for id, token in vocabulary.original.added.items() if not token["special"]):
        found[id] = types.USER_DEFINED
    return [
        int(types.UNUSED if id in vocabulary.retired else each) for id, each in enumerate(found)
    ]


def _names_of(vocabulary: AdoptedVocabulary) -> list[str]:
    """llama.cpp would find a retired token by its name."""
    retired = vocabulary.retired
    return [f"[PAD{id}]" if id in retired else name for id, name in enumerate(vocabulary.names)]


def _merges_of(vocabulary: AdoptedVocabulary) -> list[str]:
    names = vocabulary.names
    return [f"{names[left]} {names[right]}" for left, right in vocabulary.merges]


def _ranks_of(vocabulary: AdoptedVocabulary) -> list[float]:
    """For each token, that of the first merge that makes it."""
    names = vocabulary.names
    made = [names[left] + names[right] for left, right in vocabulary.merges]
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(made))}
    return [float(ranks.get(name, 0)) for name in names]


def _write(saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
    if exporting.model and Path(exporting.model).is_file():
        return _into_converted(as_adopted(saved.vocabulary), Path(exporting.model), path, exporting)
    return _DIRECT.write(saved, path, exporting)


def _into_converted(
    vocabulary: AdoptedVocabulary, source: Path, path: Path, exporting: Exporting
) -> Sequence[str]:
    """A copy of `source`, with our later tokens where the converter put padding."""
    gguf = gguf_library()
    try:
        reader = gguf.GGUFReader(source)
        values = {name: field.contents() for name, field in reader.fields.items()}
        values |= _patched(vocabulary, values, source, gguf.TokenType)
    except (LookupError, ValueError) as error:
        raise ModelError(f"{source} is no whole GGUF model ({error}). Convert it again.") from error
    replaced = ["GGUF.", "general.architecture", "tokstage."]
    if exporting.chat_template:
        replaced += ["tokenizer.chat_template", "tokenizer.ggml.eot_token_id"]
    with writing(path, values["general.architecture"], vocabulary) as writer:
        if "general.alignment" in values:
            writer.data_alignment = values["general.alignment"]
        for name, field in reader.fields.items():
            if not name.startswith(tuple(replaced)):
                item_type = field.types[-1] if len(field.types) > 1 else None
                writer.add_key_value(name, values[name], field.types[0], item_type)
        if exporting.chat_template:
            add_template(writer, vocabulary, template_for(vocabulary, exporting, None))
        for tensor in reader.tensors:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    return [_NOTE, f"Warning: it could not be checked that {source} came from the grown model."]


def _patched(
    vocabulary: AdoptedVocabulary, values: dict[str, Any], source: Path, types: Any
) -> dict[str, Any]:
    original, names, tokens = vocabulary.original, _names_of(vocabulary), values[_TOKENS]
    first, size = len(original.names), len(vocabulary)
    if len(tokens) < size:
        raise ModelError(f"{source} {too_few_rows(len(tokens), vocabulary)}")
    for id, (ours, theirs) in enumerate(zip(names, tokens, strict=False)):
        is_padding = id in vocabulary.retired or (
            id >= first and values[_TYPES][id] == types.UNUSED
        )
        if ours != theirs and not is_padding and id not in original.added:
            raise ModelError(
                f"{source} has {theirs!r} as ID {id}, where this vocabulary has {ours!r}. Convert "
                "the grown model with the tokenizer of version 1."
            )

    def spliced(key: str, new: Sequence[Any]) -> dict[str, Any]:
        return {key: [*values[key][:first], *new, *values[key][size:]]}

    patched = spliced(_TOKENS, names[first:]) | spliced(
        _TYPES, _types_of(vocabulary, types)[first:]
    )
    if _MERGES in values:
        patched[_MERGES] = _merges_of(vocabulary)
    if _SCORES in values:
        lowest = min(*values[_SCORES][:first], -1)
        patched |= spliced(
            _SCORES, [lowest * (1 + n * _SCORE_STEP) for n in range(1, size - first + 1)]
        )
    return patched


_DIRECT = gguf_export(_add_vocabulary, _NOTE)
GGUF = _DIRECT._replace(write=_write)
