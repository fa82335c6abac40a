"""Loss masks under the templates of published models, from llama.cpp's collection of them."""

import json
import re

import pytest

from tests.chat.test_chats import as_lines
from tests.profiles.adopted.tiny import saved
from tests.stacks.programs import installed, module
from tokstage import Store, Tokenizer, write_shards

PARAMETERS = {"type": "object", "properties": {"what": {"type": "string", "description": "It"}}}
FIND = {"name": "find", "description": "Finds", "parameters": PARAMETERS}
CALL = {"id": "call00001", "type": "function"}
CALL["function"] = {"name": "find", "arguments": {"what": "ox"}}
ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}
RESULT = {"role": "tool", "content": "an ox", "tool_call_id": "call00001"}
CHATS = [
    {"messages": [ASKED, ANSWERED]},
    {
        "messages": [
            *(ASKED, {"role": "assistant", "content": "", "tool_calls": [CALL]}, RESULT, ANSWERED),
            *({"role": "user", "content": "So?"}, ANSWERED),
        ],
        "tools": [{"type": "function", "function": FIND}],
    },
]
END = "<｜end▁of▁sentence｜>"
# For each template: the call, an answer in an earlier turn, and one in the last.
WRITTEN = {
    "Qwen-Qwen3-0.6B": (
        '<tool_call>\n{"name": "find", "arguments": {"what": "ox"}}\n</tool_call><|im_end|>',
        "Ho<|im_end|>",
        "<think>\n\n</think>\n\nHo<|im_end|>",
    ),
    "deepseek-ai-DeepSeek-V3.1": (
        '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>find<｜tool▁sep｜>{"what": "ox"}'
        f"<｜tool▁call▁end｜><｜tool▁calls▁end｜>{END}",
        f"Ho{END}",
        f"Ho{END}",
    ),
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": (
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find\n"
        f'```json\n{{"what": "ox"}}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>{END}',
        f"Ho{END}",
        f"Ho{END}",
    ),
    "GLM-4.6": (
        "\n<think></think>\n<tool_call>find\n<arg_key>what</arg_key>\n<arg_value>ox</arg_value>\n"
        "</tool_call><|observation|>",
        "\n<think></think>\nHo<|user|>",
        "\n<think></think>\nHo</s>",
    ),
    "openai-gpt-oss-120b": (
        ' to=functions.find<|channel|>commentary json<|message|>{"what": "ox"}<|call|>',
        "<|channel|>final<|message|>Ho<|end|>",
        "<|channel|>final<|message|>Ho<|return|>",
    ),
    "mistralai-Mistral-Nemo-Instruct-2407": (
        '[TOOL_CALLS][{"name": "find", "arguments": {"what": "ox"}, "id": "call00001"}]</s>',
        "Ho</s>",
        "Ho</s>",
    ),
}


@pytest.mark.filterwarnings("ignore:The template")
@pytest.mark.parametrize("name", WRITTEN)
def test_just_what_the_assistant_writes_counts(name):
    file = installed("llama.cpp's source", f"llama.cpp-source/models/templates/{name}.jinja")
    source = file.read_text(encoding="utf-8")
    specials = sorted(set(re.findall(r"<[|｜][^\s<>'\"]+[|｜]>|\[/?[A-Z_]{4,}\]", source)))
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": source}
    config["additional_special_tokens"] = specials
    (saved("qwen2") / "tokenizer_config.json").write_text(json.dumps(config))
    tok = Tokenizer.load(Store.adopt("a.db", "original"))
    theirs = module("transformers").AutoTokenizer.from_pretrained("original")
    call, earlier, last = WRITTEN[name]
    for n, (chat, expected) in enumerate(zip(CHATS, (last, call + earlier + last), strict=True)):
        shards = write_shards(
            tok, as_lines([chat]), out=str(n), chat_template="original", loss_mask=True
        )
        (ids,), (mask,) = shards.arrays(), shards.masks()
        assert tok.decode(ids[mask == 1], show_special=True) == expected
        rendered = theirs.apply_chat_template(
            chat["messages"], chat.get("tools"), return_dict=False
        )
        assert ids[:-1].tolist() == rendered
