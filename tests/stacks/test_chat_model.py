"""From text and chats with tool calls to a tiny model that answers and stops, in each program."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stacks.programs import installed, llama_server, module, run
from tests.support import ROOT, STORY, in_the_manual
from tokstage import Shards, Store, Tokenizer, models
from tokstage.interop.transformers import TokstageTokenizer

TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {}}}]
ANSWERS = """
import json, sys, transformers
assert transformers.__version__.startswith(sys.argv[2])
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
model.generation_config.max_new_tokens = 99
answers = []
for chat in json.load(sys.stdin):
    inputs = tokenizer.apply_chat_template(
        *chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    answers.append([tokenizer.decode(model.generate(**inputs)[0, inputs["input_ids"].shape[1] :])])
print(json.dumps(answers))
"""


def record(number):
    animal = ["ox", "yak", "elk"][number % 3]
    if number % 2:
        turns = [("user", f"Say {animal}."), ("assistant", f"The {animal}.")]
        return {"messages": [{"role": role, "content": text} for role, text in turns]}
    call = {"type": "function", "function": {"name": "find", "arguments": {"what": "ox"}}}
    messages = [
        {"role": "user", "content": "Find it."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    return {"messages": messages, "tools": TOOLS}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The manual's own script makes it."""
    module("torch")
    folder = tmp_path_factory.mktemp("chat")
    script = in_the_manual("training.md", "python", "chatml")
    assert len(script.strip().splitlines()) <= 10
    (folder / "data").mkdir()
    (folder / "data/story.txt").write_text(STORY * 3)
    (folder / "data/chats.jsonl").write_text(
        "".join(json.dumps(record(n)) + "\n" for n in range(900))
    )
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    return folder


def test_the_guide_to_a_new_model_works_as_shown():
    module("torch")
    shutil.copytree(ROOT / "docs", "corpus")
    page, path = (ROOT / "docs/training.md").read_text(), str(Path(sys.executable).parent)
    steps = page[page.index("## 1.") : page.index("## What we measured")]
    for command, script in re.findall(r"(?m)^\$ (.*)|```python\n([^`]*)```", steps):
        program = ["bash", "-ec", command] if command else [sys.executable, "-c", script]
        subprocess.run(program, check=True, env=os.environ | {"PATH": f"{path}:/bin"})
    assert models.check(Tokenizer.load("tokstage.db"), "model").faults == ()
    draft = in_the_manual("training.md", "sh", "draft")
    subprocess.run(["bash", "-ec", draft], check=True, env=os.environ | {"PATH": f"{path}:/bin"})


@pytest.mark.parametrize("version", "45")
def test_transformers_stops_with_no_arguments(folder, version):
    packages = next(
        installed("transformers", f"transformers-{version}").glob("lib/*/site-packages")
    )
    chats = [[record(n)["messages"][:1], record(n).get("tools")] for n in (0, 1)]
    call, plain = run(
        [sys.executable, "-c", ANSWERS, folder / "model", version], chats, PYTHONPATH=str(packages)
    )
    assert call == (
        '<tool_call>\n{"name": "find", "arguments": {"what": "ox"}}\n</tool_call><|im_end|>',
    )
    assert re.fullmatch(r"The \w+\.<\|im_end\|>", plain[0])
    assert models.check(
        Tokenizer.load(folder / "tokstage.db"), folder / "model", shards=folder / "shards"
    ).ok


def test_llama_server_stops_and_renders_tools_alike(folder):
    Store.open(folder / "tokstage.db").export("a.gguf", format="gguf", model=folder / "model")
    theirs = module("transformers").AutoTokenizer.from_pretrained(folder / "model")
    with llama_server("a.gguf") as post:
        (choice,) = post(
            "v1/chat/completions", messages=record(1)["messages"][:1], temperature=0, max_tokens=99
        )["choices"]
        asked = record(0)["messages"][:1]
        prompt = post("apply-template", messages=asked, tools=TOOLS)["prompt"]
    assert choice["finish_reason"] == "stop"
    assert re.fullmatch(r"The \w+\.", choice["message"]["content"])
    assert (
        prompt.partition("</tools>")[2]
        == theirs.apply_chat_template(
            asked, TOOLS, tokenize=False, add_generation_prompt=True
        ).partition("</tools>")[2]
    )
    assert '"name": "find"' in prompt


def test_gguf_names_an_end_of_turn_that_llama_cpp_does_not_know():
    store = Store.build("a.db", texts=[STORY], profile="literal", specials=["<|over|>"])
    Path("t.jinja").write_text("{% for m in messages %}{{ m.content }}<|over|>{% endfor %}")
    store.export("a.gguf", format="gguf", chat_template="t.jinja")
    assert module("gguf").GGUFReader("a.gguf").fields["tokenizer.ggml.eot_token_id"].contents() == 5


def test_a_data_loader_takes_windows_on_several_workers(folder):
    windows = Shards.open(folder / "shards", Tokenizer.load(folder / "tokstage.db")).windows(64)
    loader = module("torch").utils.data.DataLoader(
        windows, 32, num_workers=2, multiprocessing_context="spawn"
    )
    assert [row for batch in loader for row in batch["labels"].tolist()] == [
        each["labels"].tolist() for each in windows
    ]


def test_a_stop_string_of_bytes_fires_under_our_own_class():
    torch, store = module("torch"), Store.build("a.db", texts=[STORY], profile="literal")
    criteria = module("transformers").StopStringCriteria(TokstageTokenizer("a.db"), ["龘"])
    rows = [Tokenizer.load(store).encode(text) for text in ("a龘", "a龖")]
    assert criteria(torch.tensor(rows), None).tolist() == [True, False]
