"""A small random model of each architecture, in a folder beside a real tokenizer."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.stacks.programs import module

BASIC = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
BASIC |= {"num_attention_heads": 4}
TEXT = BASIC | {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = TEXT | {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
VISION = BASIC | {"image_size": 28, "patch_size": 14}
QWEN_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 48, "num_heads": 4}
QWEN_VISION |= {"out_hidden_size": 32}
PER_LAYER = TEXT | {"hidden_size_per_layer_input": 8, "num_kv_shared_layers": 0}
PER_LAYER |= {"layer_types": ["sliding_attention", "full_attention"]}
TIED, UNTIED = {"tie_word_embeddings": True}, {"tie_word_embeddings": False}
LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
LATENT |= {"v_head_dim": 8, "n_routed_experts": 4, "n_group": 1, "topk_group": 1}


class Architecture(NamedTuple):
    """`text` are the settings of its text model, and `parts` those around it, if it has more."""

    tokenizer: str
    text: dict
    parts: dict | None = None
    dtype: str = "float32"
    is_split: bool = False


ARCHITECTURES = {
    "LlamaForCausalLM": Architecture("smollm2", TEXT | TIED, dtype="bfloat16", is_split=True),
    "MistralForCausalLM": Architecture("sentencepiece", TEXT, dtype="bfloat16"),
    "Qwen2ForCausalLM": Architecture("smollm2", TEXT | TIED),
    "Qwen3ForCausalLM": Architecture("llama3", TEXT | TIED, dtype="bfloat16"),
    "Phi3ForCausalLM": Architecture("sentencepiece", TEXT, dtype="float16"),
    "PhiForCausalLM": Architecture("gpt2", BASIC),
    "GraniteForCausalLM": Architecture("smollm2", TEXT | TIED),
    "Starcoder2ForCausalLM": Architecture("gpt2", TEXT),
    "Olmo2ForCausalLM": Architecture("pythia", TEXT),
    "GPTNeoXForCausalLM": Architecture("pythia", BASIC, dtype="float16", is_split=True),
    "GPT2LMHeadModel": Architecture("gpt2", BASIC),
    "OPTForCausalLM": Architecture("roberta", BASIC | {"ffn_dim": 48, "word_embed_proj_dim": 16}),
    "Gemma2ForCausalLM": Architecture("sentencepiece", TEXT, dtype="bfloat16"),
    "Gemma3ForCausalLM": Architecture("sentencepiece", TEXT),
    "Gemma4ForCausalLM": Architecture("sentencepiece", PER_LAYER | {"global_head_dim": 8}),
    "CohereForCausalLM": Architecture("smollm2", TEXT),
    "Lfm2ForCausalLM": Architecture("smollm2", TEXT | {"layer_types": ["conv", "full_attention"]}),
    "MambaForCausalLM": Architecture("pythia", {"hidden_size": 32, "num_hidden_layers": 2}),
    # Mixtures of experts
    "MixtralForCausalLM": Architecture("sentencepiece", TEXT, is_split=True),
    "Qwen3MoeForCausalLM": Architecture("smollm2", EXPERTS | {"num_experts": 4}),
    "GptOssForCausalLM": Architecture("gpt2", TEXT | {"num_local_experts": 4}, dtype="bfloat16"),
    "DeepseekV3ForCausalLM": Architecture(
        "smollm2", EXPERTS | LATENT | {"first_k_dense_replace": 1, "num_key_value_heads": 4}
    ),
    # Multimodal
    "Gemma3ForConditionalGeneration": Architecture(
        "sentencepiece", TEXT, {"vision_config": VISION, "mm_tokens_per_image": 4}
    ),
    "LlavaForConditionalGeneration": Architecture(
        "sentencepiece", TEXT, {"vision_config": VISION}, is_split=True
    ),
    "Llama4ForConditionalGeneration": Architecture(
        "smollm2",
        TEXT | {"num_local_experts": 2, "intermediate_size_mlp": 48},
        {
            "vision_config": VISION
            | dict.fromkeys(
                ["vision_output_dim", "projector_input_dim", "projector_output_dim"], 32
            )
        },
    ),
    "Qwen3_5ForConditionalGeneration": Architecture(
        "smollm2",
        TEXT | {"layer_types": ["linear_attention", "full_attention"], "head_dim": 256},
        {"vision_config": QWEN_VISION},
        dtype="bfloat16",
    ),
    # Classifiers, masked models, encoders and an encoder with its decoder
    "LlamaForSequenceClassification": Architecture("smollm2", TEXT),
    "RobertaForTokenClassification": Architecture("roberta", BASIC),
    "RobertaForMaskedLM": Architecture("roberta", BASIC),
    "ModernBertForMaskedLM": Architecture("pythia", BASIC),
    "RobertaModel": Architecture("roberta", BASIC),
    "BartForConditionalGeneration": Architecture(
        "roberta",
        {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
        | {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48},
    ),
}

SEQ2SEQ = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
ONLY_TRIMMED = {
    "BertForMaskedLM": Architecture("bert", BASIC),
    "BertForSequenceClassification": Architecture("bert", BASIC, dtype="float16"),
    "DistilBertForMaskedLM": Architecture("bert", {"dim": 32, "hidden_dim": 48, "n_heads": 4}),
    "ElectraForMaskedLM": Architecture("bert", BASIC | {"embedding_size": 16}),
    "MPNetModel": Architecture("mpnet", BASIC),
    "XLMRobertaForMaskedLM": Architecture("xlm-roberta", BASIC),
    "T5ForConditionalGeneration": Architecture("t5", SEQ2SEQ | {"decoder_start_token_id": 0}),
}
"""Their tokenizers are WordPiece and Unigram."""

REFUSED = {
    "Gemma3nForCausalLM": (
        Architecture(
            "sentencepiece",
            PER_LAYER
            | {"vocab_size_per_layer_input": 31_000, "activation_sparsity_pattern": [0.0, 0.0]},
        ),
        "has the tensor model.embed_tokens_per_layer.weight",
    ),
    "MllamaForCausalLM": (
        Architecture("smollm2", TEXT | {"cross_attention_layers": [1]}),
        "has the tensor lm_head.weight",
    ),
    "WhisperForConditionalGeneration": (
        Architecture(
            "gpt2",
            {"d_model": 24, "encoder_layers": 1, "decoder_layers": 1, "no_timestamps_token_id": 9},
        ),
        "counts on a range of IDs",
    ),
}


def save(name, architecture, tokenizer, folder, rows=None):
    """`tokenizer` is a folder, whose files are copied as they are."""
    torch, library = module("torch"), module("transformers")
    theirs, kind = library.AutoTokenizer.from_pretrained(tokenizer), getattr(library, name)
    text = {"vocab_size": rows or len(theirs), "pad_token_id": theirs.pad_token_id or 0}
    text |= {"bos_token_id": theirs.bos_token_id, "eos_token_id": theirs.eos_token_id}
    if "hidden_size_per_layer_input" in architecture.text:
        text["vocab_size_per_layer_input"] = text["vocab_size"]
    text |= architecture.text
    settings = text if architecture.parts is None else architecture.parts | {"text_config": text}
    config = kind.config_class(**json.loads(json.dumps(settings)))
    for key, value in config.to_dict().items():  # such as an image's, from another vocabulary
        if key.endswith(("_token_id", "_token_index")) and key not in text and value is not None:
            setattr(config, key, 1)
    torch.manual_seed(0)
    model = kind(config).to(getattr(torch, architecture.dtype))
    for weights in model.parameters():  # or norms and biases would be all alike
        weights.data += torch.randn_like(weights) / 100
    model.save_pretrained(folder, max_shard_size="20KB" if architecture.is_split else "1GB")
    for file in Path(tokenizer).iterdir():
        if "token" in file.name or file.name in ("vocab.json", "merges.txt", "chat_template.jinja"):
            shutil.copyfile(file, Path(folder, file.name))
    return Path(folder)


def tensors_in(folder):
    load_file = module("safetensors.torch").load_file
    files = sorted(Path(folder).glob("model*.safetensors"))
    return {name: tensor for file in files for name, tensor in load_file(file).items()}
