"""Adds untrained rows to a made-up checkpoint of 4 GB in files of 1 GB, and prints the cost."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.measuring import command_cost, print_table, process_cost
from tokstage import Store

_FILES, _FILE_VALUES, _HEAD_SIZE = 4, 500_000_000, 128
_RESIZING = """
import sys, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="auto")
model.resize_token_embeddings(int(sys.argv[2]), mean_resizing=False)
model.save_pretrained(sys.argv[3], max_shard_size="1GB")
"""


def _save_llama(folder: Path, rows: int, is_tied: bool) -> None:
    """Its embedding fills a file, which is the worst case. So does its head, and each layer."""
    width = _FILE_VALUES // rows // _HEAD_SIZE * _HEAD_SIZE
    inner = max((_FILE_VALUES - 4 * width**2) // (3 * width), 1)
    layer: dict[str, tuple[int, ...]] = {
        **{f"self_attn.{name}_proj": (width, width) for name in "qkvo"},
        **{f"mlp.{name}_proj": (inner, width) for name in ("gate", "up")},
        "mlp.down_proj": (width, inner),
        **{f"{name}_layernorm": (width,) for name in ("input", "post_attention")},
    }
    files: list[dict[str, tuple[int, ...]]] = [
        {"model.embed_tokens": (rows, width), "model.norm": (width,)}
    ]
    files += [] if is_tied else [{"lm_head": (rows, width)}]
    layers = _FILES - len(files)
    files += ({f"model.layers.{n}.{key}": layer[key] for key in layer} for n in range(layers))
    places = dict[str, str]()
    for number, shapes in enumerate(files, 1):
        name = f"model-{number:05}-of-{_FILES:05}.safetensors"
        tensors = {
            f"{key}.weight": np.full(shapes[key], number, ml_dtypes.bfloat16) for key in shapes
        }
        save_file(tensors, folder / name, {"format": "pt"})
        places |= dict.fromkeys(tensors, name)
    index = {"metadata": {}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": rows}
    config |= {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    config |= {"num_attention_heads": width // _HEAD_SIZE, "tie_word_embeddings": is_tied}
    (folder / "config.json").write_text(json.dumps(config))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.patching", description=__doc__)
    parser.add_argument("tokenizer", help="a model's name or folder, with about 50,000 IDs")
    parser.add_argument("corpus", type=Path, help="a folder with train/")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        store = Store.adopt(Path(scratch, "a.db"), arguments.tokenizer)
        first = store.info().vocab_size
        size = store.extend(arguments.corpus / "train", add=2000).vocab_size
        model, out = Path(scratch, "model"), Path(scratch, "out")
        for name, is_tied in (("untied", False), ("tied, which it unties", True)):
            store.export(model, format="transformers", at=1)
            _save_llama(model, first, is_tied)
            ours = command_cost("model", "grow", model, "--out", out, "--db", store.path)
            shutil.rmtree(out)
            theirs = process_cost("-c", _RESIZING, model, size, out)
            for folder in (model, out):
                shutil.rmtree(folder)
            rows.append([name, ours, theirs, f"{ours.mebibytes / theirs.mebibytes:.2f}"])
    header = ["Head", "`model grow`", "load, resize and save", "Ratio of memory"]
    print_table("Adding 2,000 rows", header, rows)


if __name__ == "__main__":
    main()
