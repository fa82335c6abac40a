"""Trains a tiny GPT-2 on one corpus, then grows it and its vocabulary to a second.

python docs/grow_gpt2.py OLD_CORPUS NEW_CORPUS WORK_FOLDER [STEPS]
"""

import math
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from tokstage import Shards, Store, Tokenizer, write_shards
from tokstage.interop.transformers import grow_embeddings

old_corpus, new_corpus, work = sys.argv[1], sys.argv[2], Path(sys.argv[3])
STEPS, CONTEXT = int(sys.argv[4]) if sys.argv[4:] else 300, 64


def rows_of(shards, split):
    ids = np.concatenate(shards.arrays(split)).astype(np.int64)
    return torch.from_numpy(ids[: len(ids) // CONTEXT * CONTEXT]).view(-1, CONTEXT)


def train(model, *all_shards):
    """Each step draws as many rows from each corpus."""
    parts = [rows_of(shards, "train") for shards in all_shards]
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-3)
    for _ in range(STEPS):
        batch = torch.cat([rows[torch.randint(len(rows), (8,))] for rows in parts])
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def bits_per_byte(model, shards):
    rows, split = rows_of(shards, "val")[:256], shards.manifest["splits"]["val"]
    bits = model.eval()(rows, labels=rows).loss.item() / math.log(2)
    return round(bits * split["tokens"] / split["bytes"], 3)


# 1. A vocabulary, its shards, and a model trained on them.
work.mkdir()
store = Store.build(work / "vocab.db", old_corpus, profile="literal", vocab_size=1000)
old = Tokenizer.load(store)
write_shards(old, old_corpus, out=work / "old", val=0.1)
torch.manual_seed(0)
shape = {"n_positions": CONTEXT, "n_embd": 64, "n_layer": 2, "n_head": 2}
model = GPT2LMHeadModel(GPT2Config(vocab_size=1000, bos_token_id=2, eos_token_id=3, **shape))
train(model, Shards.open(work / "old", old))
print("old text, before:", bits_per_byte(model, Shards.open(work / "old", old)))

# 2. New tokens that leave the old corpus's IDs as they are, so its shards still serve.
store.extend(new_corpus, add=500, keep=old_corpus)
new = Tokenizer.load(store)
old_shards = Shards.open(work / "old", new)
new_shards = write_shards(new, new_corpus, out=work / "new", val=0.1)

# 3. A row for each new token.
grow_embeddings(model, old, new)
print("old text, grown:", bits_per_byte(model, old_shards))
print("new text, grown:", bits_per_byte(model, new_shards))

# 4. More training, on both. Then the model and its tokenizer, for any stack.
train(model, old_shards, new_shards)
print("new text, trained:", bits_per_byte(model, new_shards))
model.save_pretrained(work / "model")
store.export(work / "model", format="transformers")
