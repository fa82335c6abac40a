"""From chats to IDs and loss masks on disk, beside transformers' `apply_chat_template`."""

import argparse
import json
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.corpora import Corpus
from benchmarks.measuring import Cost, command_cost, median_costs, print_table, process_cost
from tokstage import Shards, Store, Tokenizer

SIZE = 40_000_000
TAGGED = r"""
{%- for message in messages -%}
    {{ '<|im_start|>' + message['role'] + '\n' }}
    {%- if message['role'] == 'assistant' -%}
        {% generation %}{{ message['content'] }}<|im_end|>{% endgeneration %}
    {%- else -%}
        {{ message['content'] }}<|im_end|>
    {%- endif -%}
    {{ '\n' }}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif -%}
"""
"""transformers finds a mask only by these tags, which most models' templates lack."""
_THEIR_JOB = """
import itertools, json, sys, numpy, transformers
model, template, records, out = sys.argv[1:]
tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model)
end = tokenizer.eos_token_id
chats, found = (json.loads(line)["messages"] for line in open(records, encoding="utf-8")), []
while batch := list(itertools.islice(chats, 1000)):
    rows = tokenizer.apply_chat_template(
        batch, chat_template=open(template).read(), return_dict=True,
        return_assistant_tokens_mask=True,
    )
    pairs = zip(rows["input_ids"], rows["assistant_masks"])
    found += [numpy.array([[*ids, end], [*mask, 0]], "u4") for ids, mask in pairs]
numpy.save(out, numpy.concatenate(found, 1))
"""


def write_chats(corpus: Corpus, path: Path) -> None:
    """Each has one to four questions of about 200 characters, with answers of about 800."""
    text, draw, at = "".join(corpus.texts())[:SIZE], random.Random(0), 0
    with path.open("w", encoding="utf-8") as file:
        while at < len(text) - 10_000:
            messages = []
            for role, size in [("user", 200), ("assistant", 800)] * draw.randint(1, 4):
                start, at = at, at + draw.randint(size // 4, size * 7 // 4)
                messages.append({"role": role, "content": text[start:at].strip() or "."})
            print(json.dumps({"messages": messages}, ensure_ascii=False), file=file)


def _require_same(shards: Shards, theirs: Path) -> None:
    ours = [np.concatenate(list(each)) for each in (shards.arrays("train"), shards.masks("train"))]
    if not np.array_equal(ours, np.load(theirs)):
        raise RuntimeError("the IDs or the masks are not those of transformers")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chats", description=__doc__)
    parser.add_argument("source", help="the name or folder of a model that speaks ChatML")
    parser.add_argument("folder", type=Path, help="text to make chats of")
    parser.add_argument("--python", default=sys.executable, help="one that has transformers")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        corpus, out, theirs = (
            Corpus(arguments.folder, scratch),
            scratch / "out",
            scratch / "ids.npy",
        )
        records, tagged, untagged = (scratch / n for n in ("chats.jsonl", "a.jinja", "b.jinja"))
        write_chats(corpus, records)
        tagged.write_text(TAGGED.strip())
        untagged.write_text(
            TAGGED.strip().replace("{% generation %}", "").replace("{% endgeneration %}", "")
        )
        specials = ["<|im_start|>", "<|im_end|>"]
        stores = {each: corpus.store(each, specials=specials) for each in ("literal", "exact")}
        stores["adopted"] = Store.adopt(scratch / "adopted.db", arguments.source).path

        def shard(store: Path, template: Path) -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            flags = "--chat-template", template, "--loss-mask", "--allow-unknown"
            return command_cost("shard", records, "--db", store, "--out", out, *flags)

        job = "-c", _THEIR_JOB, arguments.source, tagged, records, theirs
        trials = {"transformers": partial(process_cost, *job, python=arguments.python)}
        trials["transformers"]()
        for tags, template in (("with", tagged), ("without", untagged)):
            shard(stores["adopted"], template)
            _require_same(Shards.open(out, Tokenizer.load(stores["adopted"])), theirs)
            for profile, store in stores.items():
                trials[f"`{profile}`, {tags} tags"] = partial(shard, store, template)
        costs, size = median_costs(trials, arguments.rounds), records.stat().st_size
    peer = costs["transformers"].seconds
    rows = [[name, cost, f"**{peer / cost.seconds:.2f}×**"] for name, cost in costs.items()]
    print_table(f"Chats ({size / 1e6:.0f} MB)", ["Program and template", "Cost", "Speed"], rows)


if __name__ == "__main__":
    main()
