"""Puts the figures and the vocabulary into the page, whose script draws them."""

import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from tokstage.vocabulary import KINDS, STAGE_OF, Recipe, Vocabulary

_SCRIPTS = ("keys.js", "charts.js", "tokens.js", "search.js", "buttons.js", "page.js")


def render(
    title: str, figures: Mapping[str, Any], vocabulary: Vocabulary, frequencies: list[int | None]
) -> bytes:
    data = {
        "title": title,
        "figures": figures,
        "kindNames": KINDS,
        "kindStages": list(STAGE_OF.values()),
        "kinds": "".join([str(KINDS.index(kind)) for kind in vocabulary.kinds]),
        "texts": list(map(vocabulary.text, range(len(vocabulary)))),
        "recipes": _recipes(vocabulary),
        "unknownId": None if vocabulary.original else vocabulary.roles.unk,
        "eosId": vocabulary.roles.eos,
        "wordBoundId": vocabulary.roles.word_bound,
        "fixedStrings": vocabulary.scheme.own_bytes,
        "dropsText": vocabulary.scheme.drops_text,
        "retiredIn": {id: each.number for each in vocabulary.versions for id in each.retired},
        "frequencies": frequencies,
    }
    # With no "<" in it, no token can close the element that holds the data.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page, style, *scripts = (
        files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", *_SCRIPTS)
    )
    return Template(page).substitute(style=style, script="".join(scripts), data=embedded).encode()


def _recipes(vocabulary: Vocabulary) -> dict[int, Recipe]:
    """Those that are more than a token's characters."""
    recipes = ((id, vocabulary.recipe(id)) for id in range(len(vocabulary)))
    return {
        id: recipe
        for id, recipe in recipes
        if recipe
        and (
            vocabulary.original
            or vocabulary.kinds[id] == "composition"
            or vocabulary.roles.unk in recipe
        )
    }
