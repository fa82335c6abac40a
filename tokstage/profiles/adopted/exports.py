"""An adopted vocabulary as its original's files, patched, and as GGUF for llama.cpp."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstage.errors import ModelError, VocabularyError
from tokstage.formats.export import Saved
from tokstage.formats.gguf import add_template, gguf_export, gguf_library, writing
from tokstage.formats.model_fit import too_few_rows
from tokstage.formats.model_folder import ModelFolder, adds_bos, template_for
from tokstage.formats.transformers_folder import Form
from tokstage.options import Exporting
from tokstage.profiles.adopted.pipeline import SPACE
from tokstage.profiles.adopted.vocabulary import AdoptedVocabulary, as_adopted
from tokstage.vocabulary import Vocabulary

_NOTE = (
    "llama.cpp splits a prompt by its own rules, so the model reads no phrases there. It can "
    "still write them, which is where the time goes."
)
_TOKENS, _TYPES, _MERGES, _SCORES = (
    f"tokenizer.ggml.{key}" for key in ("tokens", "token_type", "merges", "scores")
)
_SCORE_STEP = 2**-20  # the least that float32 is sure to tell apart


def _beside(any_vocabulary: Vocabulary, folder: ModelFolder) -> Vocabulary:
    """Siblings, such as a base model and its chat model, share their tokens and little else."""
    vocabulary = as_adopted(any_vocabulary)
    if not folder.tokenizer:
        return vocabulary
    original = vocabulary.original
    keys = () if original.pipeline.is_byte_level else ("normalizer", "pre_tokenizer")
    tokenizer = original.tokenizer | {key: folder.tokenizer.get(key) for key in keys}
    own = replace(original, tokenizer=tokenizer, config=folder.tokenizer_config)
    return vocabulary if own == original else replace(vocabulary, original=own)


def _is_plain_bpe(any_vocabulary: Vocabulary) -> bool:
    vocabulary = as_adopted(any_vocabulary)
    return not (vocabulary.original.pipeline.is_byte_level and vocabulary.phrases)


FORM = Form(
    lambda vocabulary, _: as_adopted(vocabulary).tokenizer_json(),
    lambda vocabulary: as_adopted(vocabulary).original.config,
    lambda vocabulary, _: as_adopted(vocabulary).names,
    options=(),
    is_plain_bpe=_is_plain_bpe,
    beside=_beside,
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
    elif pipeline.in_llama_cpp:
        writer.add_tokenizer_pre(pipeline.in_llama_cpp)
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
    for id in _found_in_text(vocabulary):
        found[id] = types.USER_DEFINED
    return [
        int(types.UNUSED if id in vocabulary.retired else each) for id, each in enumerate(found)
    ]


def _names_of(vocabulary: AdoptedVocabulary) -> list[str]:
    names = vocabulary.names.copy()
    for id in _found_in_text(vocabulary):
        names[id] = vocabulary.written[id].decode()
    for id in vocabulary.retired:  # llama.cpp would find it by its name
        names[id] = f"[PAD{id}]"
    return names


def _found_in_text(vocabulary: AdoptedVocabulary) -> list[int]:
    """The added tokens that llama.cpp is to look for, and to print, just as they are named.

    Gemma's runs of `▁` are not among them: no text holds those, and its merges make them of spaces.
    """
    original = vocabulary.original
    return [
        id
        for id, token in original.added.items()
        if not token["special"]
        and (
            token["normalized"] or SPACE not in token["content"] or original.pipeline.is_byte_level
        )
    ]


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
        if (parts := values.get("split.count", 1)) > 1:
            raise ModelError(
                f"{source} is one of {parts} parts of a model. Join them with "
                "`llama-gguf-split --merge`, and give that file."
            )
        rows = {tensor.name: tensor.shape[-1] for tensor in reader.tensors}["token_embd.weight"]
        values |= _patched(vocabulary, values, int(rows), source, gguf.TokenType)
    except (LookupError, ValueError) as error:
        raise ModelError(f"{source} is no whole GGUF model ({error}). Convert it again.") from error
    replaced = ["GGUF.", "split.", "general.architecture", "tokstage."]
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
    vocabulary: AdoptedVocabulary, values: dict[str, Any], rows: int, source: Path, types: Any
) -> dict[str, Any]:
    original, names, tokens = vocabulary.original, _names_of(vocabulary), values[_TOKENS]
    first, size = len(original.names), len(vocabulary)
    if rows < size:
        raise ModelError(f"{source} {too_few_rows(rows, vocabulary)}")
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

    kinds = _types_of(vocabulary, types)
    patched = spliced(_TOKENS, names[first:]) | spliced(_TYPES, kinds[first:])
    if len(patched[_TOKENS]) != rows:
        raise ValueError(f"it has {len(tokens):,} tokens and {rows:,} rows")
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
