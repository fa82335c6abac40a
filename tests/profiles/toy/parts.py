"""Which tokens are valid, how they are learned, and how they are exported."""

from tokstage.formats.export import plain_export
from tokstage.learn.learner import Learned, Learner
from tokstage.learn.ranking import rank_units
from tokstage.vocabulary.validation import Validator


class ToyValidator(Validator):
    allowed_kinds = ("char", "word")


def longest_words(task):
    units = rank_units(task.counts.units, task.vocabulary, 100, 1).entries
    words = sorted((unit for unit in units if unit[0] == "word"), key=lambda unit: -len(unit[1]))
    return Learned(task.required + words[: task.room], None)


LEARNER = Learner(longest_words)
LIST = plain_export(lambda saved: " ".join(saved.vocabulary.word_ids).encode())
