"""Two tasks with exact answers, as chats: a function's parameters as JSON, and tool calls.

What is held out comes from each corpus's `test`, and shares no question with what is trained on.
"""

import ast
import json
import random
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Record = dict[str, Any]
TRAINED, HELD_OUT, UNSEEN = 600, 400, 50
_LONGEST_SIGNATURE = 100  # characters


def _parameters(arguments: ast.arguments) -> Iterator[Record]:
    def described(name: str, kind: str, default: ast.expr | None = None) -> Record:
        return {"name": name, "kind": kind, "default": default and ast.unparse(default)}

    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    for argument, default in zip(positional, defaults, strict=True):
        yield described(argument.arg, "positional", default)
    if arguments.vararg:
        yield described(arguments.vararg.arg, "var_positional")
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield described(argument.arg, "keyword_only", default)
    if arguments.kwarg:
        yield described(arguments.kwarg.arg, "var_keyword")


def _functions(folder: Path) -> Iterator[ast.FunctionDef]:
    for file in sorted(folder.iterdir()):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
            yield from (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def signatures(corpora: Path, split: str, has_new_key: bool) -> Iterator[Record]:
    """Every function with two parameters or more. The new key is the type that it returns."""
    draw = random.Random(0)
    for function in _functions(corpora / "code" / split):
        question = f"def {function.name}({ast.unparse(function.args)})"
        answer: Record = {"function": function.name, "parameters": list(_parameters(function.args))}
        if len(answer["parameters"]) > 1 and len(question) <= _LONGEST_SIGNATURE:
            if has_new_key:
                answer["returns"] = draw.choice(["int", "str", "bool"])
                question += f' -> {answer["returns"]}\nAlso give the key "returns".'
            reply = {"role": "assistant", "content": json.dumps(answer, indent=2)}
            yield {"messages": [{"role": "user", "content": question}, reply]}


# For each tool, the ways to ask for it. An argument in brackets may be left out.
_REQUESTS = {
    "get_weather": [
        "What is the weather in {city}[ for the next {days} days], in {unit}?",
        "Give me the {unit} forecast for {city}[, {days} days ahead].",
        "I am off to {city}[ for {days} days]. How warm is it in {unit}?",
    ],
    "send_message": [
        "Tell {recipient} by {channel}: {text}",
        "Send '{text}' to {recipient} over {channel}.",
        "Use {channel} to let {recipient} know this: {text}",
    ],
    "book_trip": [
        "Book {passengers} {cabin} seats from {origin} to {destination}.",
        "We need to get to {destination} from {origin}[, {passengers} of us], in {cabin}.",
        "Leaving {origin} for {destination}, {cabin} class[, party of {passengers}].",
    ],
    "create_event": [
        "Put '{title}' in my calendar on {weekday}[ with {guest}].",
        "On {weekday} I have '{title}'[, and {guest} is coming].",
        "Schedule '{title}'[ with {guest}] for {weekday}.",
    ],
}
_CHOICES = {
    "unit": ["celsius", "fahrenheit"],
    "channel": ["email", "sms", "chat"],
    "cabin": ["economy", "business", "first"],
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
}
_NUMBERS, _TEXTS = ("days", "passengers"), ("text", "title")
_ARGUMENTS = {
    "get_weather": ["city", "unit", "days"],
    "send_message": ["recipient", "channel", "text"],
    "book_trip": ["origin", "destination", "cabin", "passengers"],
    "create_event": ["title", "weekday", "guest"],
}


def _tool(name: str, arguments: list[str]) -> Record:
    properties = {
        key: {"type": "integer" if key in _NUMBERS else "string"}
        | ({"enum": _CHOICES[key]} if key in _CHOICES else {})
        for key in arguments
    }
    parameters = {"type": "object", "properties": properties}
    function = {"name": name, "description": name.replace("_", " "), "parameters": parameters}
    return {"type": "function", "function": function}


def tool_calls(corpora: Path, split: str, has_new_key: bool) -> Iterator[Record]:
    """Requests from patterns, with names and words from the novels. The new key is a language."""
    files = sorted((corpora / "novels" / split).iterdir())[:4]
    prose = " ".join(file.read_text("utf-8-sig") for file in files)
    names = sorted(set(re.findall(r"(?<=[a-z] )[A-Z][a-z]{3,9}\b", prose)))
    texts = sorted(set(re.findall(r"(?<=, )[a-z]+(?: [a-z]+){1,3}(?=[,.])", prose)))
    draw, more = random.Random(split), ["language"] if has_new_key else []
    tools = [_tool(name, arguments + more) for name, arguments in _ARGUMENTS.items()]

    def value_of(key: str) -> str | int:
        if key in _NUMBERS:
            return draw.randint(2, 14)
        return draw.choice(_CHOICES.get(key, texts if key in _TEXTS else names))

    for _ in range(4 * TRAINED):
        name = draw.choice(list(_REQUESTS))
        request = draw.choice(_REQUESTS[name])
        request = re.sub(r"\[(.*?)\]", draw.choice([r"\1", ""]), request)
        arguments = {key: value_of(key) for key in _ARGUMENTS[name] if f"{{{key}}}" in request}
        question = request.format(**arguments)
        if has_new_key:
            arguments["language"] = draw.choice(["French", "German", "Spanish"])
            question += f" The language is {arguments['language']}."
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        reply = {"role": "assistant", "content": "", "tool_calls": [call]}
        yield {"messages": [{"role": "user", "content": question}, reply], "tools": tools}


TASKS: dict[str, Callable[[Path, str, bool], Iterator[Record]]] = {
    "signatures": signatures,
    "tools": tool_calls,
}


def _object(**properties: Record) -> Record:
    fixed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **fixed}


_PARAMETER = _object(
    name={"type": "string"},
    kind={"enum": ["positional", "var_positional", "keyword_only", "var_keyword"]},
    default={"type": ["string", "null"]},
)
_SIGNATURE = _object(function={"type": "string"}, parameters={"type": "array", "items": _PARAMETER})
SCHEMAS: dict[str, Record] = {
    "signatures": {"response_format": {"type": "json_object", "schema": _SIGNATURE}},
    "tools": {"tool_choice": "required"},
}
"""For each task, what makes a server hold the whole answer to its schema."""


def write_task(task: str, corpora: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    asked = set[str]()
    for name, split, size in [
        ("train", "train", TRAINED),
        ("held-out", "test", HELD_OUT),
        ("unseen-key", "test", UNSEEN),
    ]:
        records = TASKS[task](corpora, split, name == "unseen-key")
        by_question = {record["messages"][0]["content"]: record for record in records}
        questions = random.Random(0).sample(sorted(by_question.keys() - asked), size)
        asked.update(questions)
        lines = [json.dumps(by_question[question]) + "\n" for question in questions]
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
