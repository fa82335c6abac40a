"""Each format is read back by code that shares nothing with the writer."""

import json
import os
import pickle
import shutil
import signal
import struct
from collections import Counter
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from tests.store.test_durability import in_child
from tests.support import PLAYING, STORY, files_here, vocabulary_of
from tests.test_files import after_the_first_output
from tokstage import Shards, Store, Tokenizer, write_shards
from tokstage.corpus.finding import find_corpus
from tokstage.errors import CorpusError, OptionError, OutputError, ShardError
from tokstage.options import Reading
from tokstage.shards import encoding, pipeline, writing
from tokstage.shards.splitting import shuffled

DOCUMENTS = ["", *((STORY + PLAYING)[start : 3 * start] for start in range(1, 60))]


def numbers(code, data):
    return [number for (number,) in struct.iter_unpack("<" + code, data)]


def read_npy(split):
    return [id for path in sorted(Path("out").glob(f"{split}-*")) for id in np.load(path).tolist()]


def read_bin(split):
    return numbers("H", Path(f"out/{split}.bin").read_bytes())


def read_llmc(split):
    ids = []
    for data in map(Path.read_bytes, sorted(Path("out").glob(f"{split}-*"))):
        assert numbers("i", data[:1024]) == [20240520, 1, (len(data) - 1024) / 2] + [0] * 253
        ids += numbers("H", data[1024:])
    return ids


def read_megatron(split):
    index, data = (Path(f"out/{split}.{suffix}").read_bytes() for suffix in ("idx", "bin"))
    magic, version, type, count, bounds = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, bounds) == (b"MMIDIDX\0\0", 1, count + 1)
    table = struct.unpack(f"<{count}i{count}q{bounds}q", index[34:])
    assert table[2 * count :] == tuple(range(bounds))
    code = {8: "H", 4: "i"}[type]
    places = zip(table[:count], table[count : 2 * count], strict=True)
    sequences = [struct.unpack_from(f"<{length}{code}", data, offset) for length, offset in places]
    assert not any(3 in sequence[:-1] for sequence in sequences)
    return [id for sequence in sequences for id in sequence]


READERS = {"npy": read_npy, "bin": read_bin, "llmc": read_llmc, "megatron": read_megatron}


@pytest.fixture(scope="module")
def tok():
    return Tokenizer(vocabulary_of(STORY, PLAYING, stages=3))


@pytest.fixture
def corpus(monkeypatch):
    """DOCUMENTS as files, in several partitions."""
    monkeypatch.setattr("tokstage.corpus.sources.PARTITION_SIZE", 500)
    monkeypatch.setattr(encoding, "_LENGTHS_AT_ONCE", 4)
    monkeypatch.setattr(encoding, "_BUFFERED", 100)
    monkeypatch.setattr("tokstage.shards.work_folder.SEGMENT_IDS", 50)
    monkeypatch.setattr("tokstage.shards.writing._COPIED_AT_ONCE", 70)
    monkeypatch.setattr("tokstage.shards.writing._SHUFFLED_AT_ONCE", 7)
    Path("corpus").mkdir()
    for number, text in enumerate(DOCUMENTS):
        Path("corpus", f"{number:02}").write_bytes(text.encode())
    return "corpus"


def decoded(tok, ids):
    *documents, rest = tok.decode(ids, show_special=True).split("<EOS>")
    assert rest == ""
    return documents


@pytest.mark.parametrize("format", READERS)
def test_each_format_decodes_to_the_documents(tok, corpus, format):
    size = 100 if format in ("npy", "llmc") else None
    shards = write_shards(tok, corpus, out="out", format=format, val=0.2, shard_tokens=size)
    found = {split: decoded(tok, READERS[format](split)) for split in ("train", "val")}
    assert sorted(found["train"] + found["val"]) == sorted(DOCUMENTS)
    assert found["train"] == [text for text in DOCUMENTS if text not in found["val"]]
    assert 11 <= len(found["val"]) <= 13
    for split, documents in found.items():
        assert list(map(tok.decode, shards.documents(split))) == documents
        entry = shards.manifest["splits"][split]
        assert (entry["documents"], entry["tokens"]) == (
            len(documents),
            len(READERS[format](split)),
        )
    assert not size or {len(ids) for ids in shards.arrays()[:-1]} == {100}
    assert format != "llmc" or 100 <= len(shards.arrays()[-1]) < 200
    assert find_corpus("out", Reading()).sources == ()


@pytest.mark.parametrize("format", READERS)
def test_a_corpus_of_one_document_still_has_a_validation_split(tok, format):
    write_shards(tok, texts=[STORY * 50], out="out", format=format, val=0.1)
    train, val = map(READERS[format], ("train", "val"))
    assert train + val == tok.encode(STORY * 50, eos=True)
    assert len(val) == round(len(train + val) / 10)


@pytest.mark.parametrize("size", [65_499, 65_500, 65_536, 65_537])
def test_an_id_that_does_not_fit_is_widened_or_refused(size):
    base = vocabulary_of("ox")
    fillers = [("special", f"<{id}>") for id in range(len(base), size - 1)]
    tok = Tokenizer(base.extended([*fillers, ("word", "xo")], 2))
    for format in READERS:
        if size > 65_536 and format in ("bin", "llmc"):
            with pytest.raises(OptionError, match="up to 65,535"):
                write_shards(tok, texts=["xo"], out="out", format=format)
            assert not Path("out").exists()
            continue
        shards = write_shards(tok, texts=["xo"], out="out", format=format)
        assert READERS[format]("train") == [size - 1, 3]
        assert (shards.manifest["dtype"] == "uint16") == (
            size < (65_500 if format == "megatron" else 65_537)
        )
        Path("out").rename(format)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def interrupted(tok, corpus):
    def stop_halfway(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_shards(tok, corpus, out="out", val=0.2, progress=stop_halfway)


def test_an_interrupted_run_resumes_and_notices_edits(tok, corpus, interrupted, monkeypatch):
    assert [path.name for path in Path("out").iterdir()] == [".tokstage-work"]
    with pytest.raises(ShardError, match="run it again"):
        Shards.open("out", tok)
    Path(corpus, "01").write_text("the edited one")
    encoded, real = [], encoding.PartitionEncoder._encode
    monkeypatch.setattr(
        encoding.PartitionEncoder, "_encode", lambda *a: encoded.append(a) or real(*a)
    )
    write_shards(tok, corpus, out="out", val=0.2)
    resumed = len(encoded)
    write_shards(tok, corpus, out="whole", val=0.2)
    assert contents("out") == contents("whole")
    assert resumed < len(encoded) - resumed


def test_portions_side_by_side_keep_their_order_and_name_the_first_failure(tok, corpus):
    for threads in (1, 5):
        write_shards(tok, corpus, out=f"on-{threads}", threads=threads)
    assert contents("on-5") == contents("on-1")
    for name in ("30", "50"):
        Path(corpus, name).write_bytes(b"the \xff ox" * 60)
    with pytest.raises(CorpusError, match="corpus/30"):
        write_shards(tok, corpus, out="out", threads=5)


def test_a_run_stopped_just_before_its_manifest_leaves_no_stale_shard(tok, corpus):
    def killed():
        after_the_first_output(lambda: os.kill(os.getpid(), signal.SIGKILL))
        write_shards(tok, corpus, out="out", shard_tokens=100)

    assert in_child(killed) == -signal.SIGKILL
    assert list(Path("out").glob("*.npy"))
    write_shards(tok, corpus, out="out", format="bin")
    assert sorted(contents("out")) == ["manifest.json", "meta.pkl", "train.bin"]


def test_a_folder_never_mixes_two_vocabularies(tok, corpus, interrupted):
    other = Tokenizer(vocabulary_of(STORY, PLAYING))
    for _ in ("unfinished", "finished"):
        before = files_here()
        with pytest.raises(OutputError, match="another vocabulary"):
            write_shards(other, corpus, out="out")
        assert files_here() == before
        write_shards(tok, corpus, out="out")
    with pytest.raises(ShardError, match=tok.fingerprint[:12]):
        Shards.open("out", other)


def test_two_runs_cannot_share_a_folder(tok, corpus):
    with (
        pipeline.work_folder(Path("out"), tok.fingerprint),
        pytest.raises(OutputError, match="Another run"),
    ):
        write_shards(tok, corpus, out="out")


def test_the_reader_notices_a_short_file(tok):
    write_shards(tok, texts=[STORY], out="out", format="bin")
    Path("out/train.bin").write_bytes(b"\5\0")
    with pytest.raises(ShardError, match="wrong size"):
        Shards.open("out", tok)


def test_the_command_reports_and_never_overwrites(cli, store):
    Path("a.jsonl").write_text('{"text": "the<|tool|>q"}\nbad\n')
    command = ["shard", "a.jsonl", "--errors=skip", "--allowed-special=all", "--out=out"]
    command.append("--allow-unknown")
    result = cli(*command)
    assert "Train        5 IDs, 1 document, 1 file" in result.stdout
    assert "Dropped 1 document" in result.stderr
    assert "1 unknown character became <UNK>: 'q'" in result.stderr
    before = files_here()
    assert json.loads(cli(*command, "--json").stdout)["fingerprint"] == store.info().fingerprint
    assert "already written, and lost characters to <UNK>: 1" in cli(*command).stderr
    assert "other settings" in cli(*command, "--format=bin", code=1).stderr
    assert "--val must" in cli(*command, "--val=1", code=2).stderr
    assert "line 2" in cli("shard", "a.jsonl", "--out=new", code=1).stderr
    assert "corpus is empty" in cli("shard", "-", "--out=new", input="", code=1).stderr
    assert (files_here(), Path("new").exists()) == (before, False)
    Path("out/manifest.json").unlink()
    assert "already holds train-000000.npy" in cli(*command, code=1).stderr


def test_finished_shards_are_not_taken_for_those_of_a_renamed_file(cli, store):
    Path("a.txt").write_text('{"text": "the"}')
    cli("shard", "a.txt", "--out=out", "--allow-unknown")
    Path("a.txt").rename("a.jsonl")
    assert "other settings" in cli("shard", "a.jsonl", "--out=out", code=1).stderr


def test_a_manifest_that_lacks_a_key_is_refused(cli, store):
    cli("shard", "-", "--out=out", input="the")
    path = Path("out/manifest.json")
    path.write_text(path.read_text().replace('"splits"', '"portions"'))
    assert "not a manifest" in cli("shard", "-", "--out=out", input="the", code=1).stderr


@pytest.mark.parametrize("profile", ["literal", "exact"])
@pytest.mark.parametrize("copies", [1, 3, 40])
def test_the_manifest_gives_each_splits_bytes(monkeypatch, profile, copies):
    """With few documents, one is cut in two."""
    monkeypatch.setattr("tokstage.shards.writing._COPIED_AT_ONCE", 6)
    monkeypatch.setattr(encoding, "_LENGTHS_AT_ONCE", 2)
    texts = [f"{n} é, then the café and the words " * 9 + "end" for n in range(copies)]
    tok = Tokenizer.load(Store.build("a.db", texts=texts, profile=profile, stages=2))
    shards = write_shards(tok, texts=texts, out="s", val=0.1)
    train, val = (shards.manifest["splits"][split]["bytes"] for split in ("train", "val"))
    assert train == sum(len(tok.decode_bytes(ids)) for ids in shards.documents("train"))
    assert (train + val, val > 0) == (len("".join(texts).encode()), True)


@pytest.mark.parametrize("format", READERS)
def test_a_seed_orders_the_documents_of_each_split(tok, corpus, format):
    def written(**options):
        write_shards(tok, corpus, out="out", format=format, val=0.2, **options)
        found = [decoded(tok, READERS[format](split)) for split in ("train", "val")]
        shutil.rmtree("out")
        return found

    plain, first, second = written(), written(shuffle=0), written(shuffle=1)
    assert plain != first != second
    assert list(map(sorted, plain)) == list(map(sorted, first)) == list(map(sorted, second))
    assert written(shuffle=0, threads=1) == first


def test_a_shuffle_resumes_without_encoding_again(tok, corpus, monkeypatch):
    write_shards(tok, corpus, out="whole", shuffle=5)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "publish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write_shards(tok, corpus, out="out", shuffle=5)
    monkeypatch.delattr(encoding.PartitionEncoder, "_encode")
    write_shards(tok, corpus, out="out", shuffle=5)
    assert contents("out") == contents("whole")


def test_a_document_that_is_cut_in_two_runs_into_no_other(tok):
    texts = ["the cat", "the dog", "the mat", STORY * 50]
    for seed in range(4):
        shards = write_shards(tok, texts=texts, out=str(seed), val=0.1, shuffle=seed)
        assert sorted(map(tok.decode, shards.documents()))[1:] == texts[:3]


def test_every_order_is_about_as_likely():
    orders = Counter(
        tuple(np.argsort(next(shuffled(200, seed, 3))).tolist()) for seed in range(600)
    )
    assert set(orders) == set(permutations(range(3)))
    assert 70 < min(orders.values()) <= max(orders.values()) < 130
    order = np.concatenate(list(shuffled(5000, 1, 999)))
    assert sorted(order) == list(range(5000))
    assert abs(np.corrcoef(order, range(5000))[0, 1]) < 0.05


def test_the_work_folder_shrinks_as_the_shards_grow(tok, corpus, monkeypatch):
    def write(writer, data, real=writing._SplitWriter.write):
        real(writer, data)
        files = [path for path in Path("out").rglob("*") if path.suffix in (".ids", ".bin")]
        peaks.append(sum(path.stat().st_size for path in files))

    peaks = []
    monkeypatch.setattr(writing._SplitWriter, "write", write)
    shards = write_shards(tok, corpus, out="out", format="bin", val=0.2)
    assert max(peaks) < 1.2 * sum(shards.arrays(split)[0].nbytes for split in ("train", "val"))


def test_a_file_named_twice_is_written_twice(tok, corpus):
    Path("a.txt").write_text(STORY * 9)
    shards = write_shards(tok, ["a.txt", "./a.txt"], out="out")
    assert list(map(tok.decode, shards.documents())) == [STORY * 9] * 2


def test_nanogpt_finds_the_size_and_is_told_of_a_missing_split(cli, store):
    assert "val.bin" in cli("shard", "-", "--out=a", "--format=bin", input=STORY).stderr
    assert not cli("shard", "-", "--out=b", "--format=bin", "--val=0.1", input=STORY).stderr
    assert pickle.loads(Path("b/meta.pkl").read_bytes()) == {"vocab_size": store.info().vocab_size}
