"""Trains a tiny GPT-2 on this manual, then grows its vocabulary without retraining it."""

import tempfile
from pathlib import Path

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainingArguments,
)

from tokstage import Store
from tokstage.interop.transformers import TokstageTokenizer

pages = sorted(Path(__file__).parent.glob("*.md"))
paragraphs = [text for page in pages for text in page.read_text(encoding="utf-8").split("\n\n")]
work = Path(tempfile.mkdtemp())

# Train and save.
store = Store.build(work / "vocab.db", pages, stages=3, vocab_size=1500, byte_fallback=True)
tokenizer = TokstageTokenizer(store.path, special_tokens_pattern="bos_eos")
shape = {"n_positions": 64, "n_embd": 96, "n_layer": 2, "n_head": 2}
config = GPT2Config(
    vocab_size=len(tokenizer), pad_token_id=0, bos_token_id=2, eos_token_id=3, **shape
)
trainer = Trainer(
    GPT2LMHeadModel(config),
    TrainingArguments(work / "run", max_steps=300, learning_rate=3e-3, disable_tqdm=True),
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
    train_dataset=[tokenizer(text, truncation=True, max_length=64) for text in paragraphs],
    processing_class=tokenizer,
)
trainer.train()
trainer.save_model(work / "model")

# Reload.
model = AutoModelForCausalLM.from_pretrained(work / "model")
old_tokenizer = AutoTokenizer.from_pretrained(work / "model", trust_remote_code=True)
old_ids = old_tokenizer.encode("A store is one SQLite file")

# Extend. Every old ID keeps its meaning, so every trained row stays valid.
store.extend(texts=["The quokka met another quokka by the billabong. "] * 50, add=20)
tokenizer = TokstageTokenizer(store.path, special_tokens_pattern="bos")
assert tokenizer.decode(old_ids) == old_tokenizer.decode(old_ids)

# Each new row starts as the mean of the rows that used to spell its token.
embeddings = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight
with torch.no_grad():
    for token in store.diff(1).tokens:
        embeddings[token.id] = embeddings[list(token.old_ids)].mean(dim=0)

prompt = tokenizer("The quokka", return_tensors="pt")
output = model.generate(**prompt, max_new_tokens=20, stop_strings=["."], tokenizer=tokenizer)
print(f"{len(old_tokenizer)} IDs became {len(tokenizer)}")
print(tokenizer.decode(output[0], skip_special_tokens=True))
