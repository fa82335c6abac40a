"""Masks that come from one rendering are those that rendering each turn gives."""

import random
from pathlib import Path

import pytest

from tests.chat.test_chats import SAYINGS, SPECIALS
from tokstage.chat.rendering import ChatFormat
from tokstage.chat.templates import ChatTemplate
from tokstage.corpus.records import Chat, Message

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ CONTENT }}END{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\nMORE{% endif %}"


def format_of(content="m.content", end="<|im_end|>\n", more=""):
    source = TURNS.replace("CONTENT", content).replace("END", end) + PROMPT.replace("MORE", more)
    Path("t.jinja").write_text(source)
    return ChatFormat([ChatTemplate("t.jinja", {})], SPECIALS, "masked")


def chat_of(*texts):
    roles = ["user", "assistant"] * len(texts)
    pairs = zip(roles, texts, strict=False)
    return Chat([Message({"role": role, "content": text}, text) for role, text in pairs], None)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"content": "m.content | trim"},
        {"content": "m.content.replace('say', 'said')"},
        {"content": "m.content.split('</think>')[-1]"},
        {"end": "\n"},
        {"more": "<think>"},
        {"more": "{{ 'So,' if 'x' in messages[-1].content }}"},
    ],
)
def test_a_layout_changes_no_mask(changes, monkeypatch):
    draw, texts = random.Random(0), [*SAYINGS, "So, yes", "<think>a</think>b", "<|im_end|>"]
    chats = [chat_of(*draw.choices(texts, k=draw.randint(1, 5))) for _ in range(150)]
    quick = list(map(list, map(format_of(**changes), chats)))
    monkeypatch.setattr(ChatTemplate, "has_a_fixed_prompt", False)
    assert quick == list(map(list, map(format_of(**changes), chats)))


def test_a_chat_whose_roles_were_seen_before_is_rendered_once(monkeypatch):
    write, render, calls = format_of(), ChatTemplate.render, []
    list(write(chat_of(*"abcd")))
    monkeypatch.setattr(ChatTemplate, "render", lambda *a, **k: calls.append(a) or render(*a, **k))
    stretches = list(write(chat_of("Why?", "So.", "And?", "No.")))
    assert len(calls) == 1
    assert [text for text, marker in stretches if text.endswith(".")] == ["So.", "No."]
