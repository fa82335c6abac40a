from dataclasses import fields

import pytest

from tokstage.keywords import BuildKeywords, ExportKeywords, ExtendKeywords, ShardKeywords
from tokstage.options import EXTENSION_ONLY, Exporting, Growth, Lists, Reading, Resources, Sharding


@pytest.mark.parametrize(
    ("keywords", "group", "without"),
    [
        (BuildKeywords, Growth, EXTENSION_ONLY),
        (ExtendKeywords, Growth, ()),
        (ShardKeywords, Sharding, ("memory",)),
    ],
)
def test_the_typed_keywords_are_the_options(keywords, group, without):
    names = {spec.name for each in (group, Reading, Resources) for spec in fields(each)}
    names |= {spec.name for spec in fields(Lists) if group is Growth}
    assert set(keywords.__annotations__) == names - set(without)


def test_the_keywords_of_an_export_are_its_options():
    assert list(ExportKeywords.__annotations__) == [spec.name for spec in fields(Exporting)]
