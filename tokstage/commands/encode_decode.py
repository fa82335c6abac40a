"""The commands that encode, decode and show text."""

import json
import os
import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from tokstage.chat.messages import with_chat
from tokstage.commands.change_summary import report_unread
from tokstage.commands.flags import (
    DEFAULT_DB,
    AsJson,
    At,
    ChatTemplate,
    Db,
    Quiet,
    Threads,
    with_options,
)
from tokstage.commands.terminal import (
    coloured,
    counted,
    print_json,
    progress_bar,
    put,
    say,
    say_if_slow,
    visible,
)
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import STDIN
from tokstage.errors import DecodeError, OptionError
from tokstage.option_keywords import ReadingKeywords
from tokstage.options import ALLOWED_SPECIAL_HELP, Reading
from tokstage.store.loading import load_vocabulary
from tokstage.text.chunks import SplitAt
from tokstage.tokenizer import Tokenizer
from tokstage.tokenizer.corpus import CorpusEncoder
from tokstage.tokenizer.unknown_characters import describe_losses
from tokstage.vocabulary import Vocabulary

AllowedSpecial = Annotated[list[str] | None, Option(metavar="TEXT", help=ALLOWED_SPECIAL_HELP)]
# The punctuation of a JSON or Python list is as good as a space.
_AS_SPACES = bytes.maketrans(b"[],", b"   ")
_LONGEST_NUMBER = 20


@with_options(Reading)
def encode(
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE]...", help="Files and folders. By default, standard input."),
    ] = None,
    text: Annotated[
        str | None, Option(metavar="TEXT", help="Encode this instead of a file.")
    ] = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    bos: Annotated[bool, Option("--bos", help="Start each document with <BOS>.")] = False,
    eos: Annotated[bool, Option("--eos", help="End each document with <EOS>.")] = False,
    allowed_special: AllowedSpecial = None,
    chat_template: ChatTemplate = None,
    as_json: Annotated[bool, Option("--json", help="Print each line as a JSON array.")] = False,
    quiet: Quiet = False,
    threads: Threads = None,
    **options: Unpack[ReadingKeywords],
) -> None:
    """Print the IDs of a text, one line for each document."""
    if files and text is not None:
        raise OptionError("Give files or --text, not both.")
    say_if_slow(quiet)
    vocabulary, reading = load_vocabulary(db, at), Reading.from_keywords(options)
    if text is None:
        corpus = find_corpus(files or STDIN, reading)
    else:
        corpus = find_corpus(None, reading, texts=[_as_typed(text)])
    with progress_bar("Encoding", quiet or sys.stdout.isatty()) as progress:
        encoder = CorpusEncoder(vocabulary, with_chat(corpus, chat_template, vocabulary), progress)
        stream = encoder.encode(bos=bos, eos=eos, allowed=allowed_special or (), threads=threads)
        _print_ids(stream, as_json)
    report_unread(corpus.skipped, encoder.reader.dropped, quiet)
    _report_losses(encoder.losses.characters, vocabulary)


def decode(
    file: Annotated[str, Argument(metavar="[FILE]", help="IDs, as `encode` prints them.")] = "-",
    db: Db = DEFAULT_DB,
    at: At = None,
    show_special: Annotated[
        bool, Option("--show-special", help="Write specials instead of skipping them.")
    ] = False,
    visible_special: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Write this special, and skip the others; repeatable."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print each document as a JSON string on its own line.")
    ] = False,
    quiet: Quiet = False,
) -> None:
    """Print the text of IDs exactly, one document after another."""
    say_if_slow(quiet)
    if show_special and visible_special:
        raise OptionError("Choose --show-special or --visible-special, not both.")
    tokenizer, shown = Tokenizer.load(db, at), visible_special or show_special
    tokenizer.decode([], show_special=shown)  # refuses an unknown special, even with no IDs
    for ids in _read_id_lines(file, tokenizer.vocab_size):
        if as_json:
            print(json.dumps(tokenizer.decode(ids, show_special=shown)))
        elif sys.stdout.isatty():
            lines = tokenizer.decode(ids, show_special=shown).replace("\r\n", "\n")
            for line in lines.removesuffix("\n").split("\n"):
                put("\t".join(map(visible, line.split("\t"))))
        else:
            sys.stdout.buffer.write(tokenizer.decode_bytes(ids, show_special=shown))


def show(
    text: Annotated[str, Argument(metavar="TEXT", help="The text to split into tokens.")],
    db: Db = DEFAULT_DB,
    at: At = None,
    allowed_special: AllowedSpecial = None,
    as_json: AsJson = False,
) -> None:
    """Show a text's tokens, marked and coloured by stage.

    Stage 1 is bare, [Stage 2] is in brackets, {Stage 3} in braces and <specials> as they are.
    ␣ is a space. Where spaces are implied, ▁ marks the start of a word.
    """
    vocabulary, text = load_vocabulary(db, at), _as_typed(text)
    encoder = CorpusEncoder(vocabulary, find_corpus(None, Reading(), texts=[text]))
    ids = [id for some, _ in encoder.encode(allowed=allowed_special or ()) for id in some]
    if as_json:
        print_json([vocabulary.token(id) for id in ids])
    else:
        put(" ".join(coloured(_marked(vocabulary, id), vocabulary.token(id).stage) for id in ids))
        put(" ".join(map(str, ids)))
        put(f"{counted(len(ids), 'ID')} for {counted(len(text.encode()), 'byte')}")
    _report_losses(encoder.losses.characters, vocabulary)


def _report_losses(characters: Counter[str], vocabulary: Vocabulary) -> None:
    """Even --quiet does not hide these."""
    if characters:
        say(f"Warning: {describe_losses(characters, vocabulary)}")


def _as_typed(argument: str) -> str:
    """An argument as UTF-8, which Python may have read with another locale's encoding."""
    try:
        return argument.encode("utf-8", "surrogateescape").decode()
    except UnicodeError as error:
        raise OptionError(
            f"The text {os.fsencode(argument)[:40]!r} is not valid UTF-8. "
            "Put it in a file and name its --encoding."
        ) from error


def _print_ids(stream: Iterable[tuple[memoryview, int | None]], as_json: bool) -> None:
    opening, separator, closing = ("[", ",", "]\n") if as_json else ("", " ", "\n")
    started = False
    for ids, size in stream:
        if ids:
            numbers = repr(ids.tolist())[1:-1].replace(", ", separator)
            sys.stdout.write((separator if started else opening) + numbers)
            started = True
        if size is not None:
            sys.stdout.write(closing if started else opening + closing)
            started = False


def _marked(vocabulary: Vocabulary, id: int) -> str:
    token = vocabulary.token(id)
    if id == vocabulary.roles.word_bound:
        return "▁"
    if token.stage == 3:
        return "{" + "".join(_marked(vocabulary, part) for part in token.recipe) + "}"
    text = ("▁" if vocabulary.starts_word(id) else "") + visible(token.text).replace(" ", "␣")
    return f"[{text}]" if token.stage == 2 else text


def _read_id_lines(file: str, vocab_size: int) -> Iterator["array[int]"]:
    """The IDs of each line. One line's IDs are held at a time."""
    reading = Reading(newlines="lf", input_format="text")
    name = "standard input" if file == STDIN else file
    if file.lower().endswith((".bin", ".npy", ".idx")) or Path(file, "manifest.json").is_file():
        raise DecodeError(
            f"{file} holds binary IDs, and this command reads what `tokstage encode` prints. "
            "In Python, read them with Shards.open(folder, tokenizer).documents()."
        )
    for blocks in Reader(find_corpus(file, reading)).documents():
        lines = SplitAt(blocks, [b"\n"])
        for number, line in enumerate(lines, 1):
            ids = array("I")
            for words in _words(line):
                ids.extend(_parse(words, vocab_size, f"Line {number} of {name}"))
            if ids or lines.marker:
                yield ids


def _words(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    unfinished = b""
    for block in blocks:
        spaced = unfinished + block.translate(_AS_SPACES)
        words = spaced.split()
        could_go_on = words and not spaced[-1:].isspace() and len(words[-1]) < _LONGEST_NUMBER
        unfinished = words.pop() if could_go_on else b""
        yield words
    yield unfinished.split()


def _parse(words: list[bytes], vocab_size: int, place: str) -> list[int]:
    if b"".join(words).isdigit() and max(map(len, words)) < _LONGEST_NUMBER:
        ids = list(map(int, words))
        if max(ids) < vocab_size:
            return ids
    for word in words:
        if not word.isdigit() or len(word) >= _LONGEST_NUMBER or int(word) >= vocab_size:
            raise DecodeError(
                f"{place}: {word[:40].decode(errors='replace')!r} is not an ID of this vocabulary "
                f"(0 to {vocab_size - 1}). Give what `tokstage encode` printed, with the same --db."
            )
    return []
