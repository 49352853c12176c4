"""`stint pack --tokens`: text as people save it, and raw ids as their scripts write them."""

import bz2
import gzip
import io
import lzma
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import refusal, stint

# Long enough that characters and line ends lie across the reader's pieces.
TEXT = "Früh, so früh\n東京 😀 x\n\n" * 9001
IDS = np.random.default_rng(0).integers(0, 50257, 40000)


def packed(folder):
    shards = sorted(Path(folder).glob("shard-*.h5"))
    tokens = []
    for shard in shards:
        with h5py.File(shard) as file:
            tokens.append(file["tokens"][()])
            characters = list(file["characters"].asstr()) if "characters" in file else None
    return np.concatenate(tokens), characters


def text_of(folder):
    tokens, characters = packed(folder)
    return "".join(characters[token] for token in tokens)


def llmc(ids, magic, version, kind, count=None):
    header = np.zeros(256, "<i4")
    header[:3] = magic, version, len(ids) if count is None else count
    return header.tobytes() + ids.astype(kind).tobytes()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


SAVED = {
    "plain": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "notepad": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_text_is_the_same_however_it_was_saved(way):
    Path("a.txt").write_bytes(SAVED[way])
    stint("pack", "a.txt", "-o", "out", "--tokens", "characters", "--shard-size", "0.05")

    assert packed("out")[1] == sorted(set(TEXT))
    assert text_of("out") == TEXT
    assert len(list(Path("out").iterdir())) == 4


def test_many_characters_get_wider_ids():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 300)))
    Path("a.txt").write_text(text)
    stint("pack", "a.txt", "-o", "out", "--tokens", "characters")
    assert text_of("out") == text


def test_loose_accents_stay_with_a_warning():
    Path("a.txt").write_text("Fru\u0308h")
    assert "NFC" in stint("pack", "a.txt", "-o", "out", "--tokens", "characters").stderr
    assert text_of("out") == "Fru\u0308h"


def test_bytes_stay_as_they_are_with_a_warning():
    Path("a.txt").write_bytes(SAVED["bom"])
    done = stint("pack", "a.txt", "-o", "out", "--tokens", "bytes")

    assert packed("out")[0].tobytes() == SAVED["bom"]
    assert "byte order mark" in done.stderr
    assert "a vocabulary of 256 bytes" in stint("inspect", "out").stdout


@pytest.mark.parametrize(
    ("kind", "contents"),
    [
        ("uint16", IDS.astype("<u2").tobytes()),
        ("uint32", IDS.astype("<u4").tobytes()),
        ("uint16", llmc(IDS, 20240520, 1, "<u2")),
        ("uint32", llmc(IDS, 20240801, 7, "<u4")),
        ("uint16", npy(IDS)),
        ("uint32", npy(IDS.astype(">u2"))),
    ],
    ids=["nanogpt", "wide", "llmc-gpt2", "llmc-llama", "npy", "npy-big-endian"],
)
def test_raw_ids(kind, contents):
    Path("a.bin").write_bytes(contents)
    stint("pack", "a.bin", "-o", "out", "--tokens", kind, "--shard-size", "0.03")

    assert np.array_equal(packed("out")[0], IDS)
    assert f"a vocabulary of {IDS.max() + 1:,} ids" in stint("inspect", "out").stdout


def test_files_and_folders_are_joined():
    Path("parts").mkdir()
    np.save("parts/a.npy", IDS[:100].astype("uint16"))
    IDS[100:300].astype("uint16").tofile("parts/b.bin")
    Path("parts/meta.pkl").write_bytes(b"\x80\x04")
    IDS[300:].astype("uint16").tofile("rest.bin")

    stint("pack", "parts", "rest.bin", "-o", "out", "--tokens", "uint16")
    assert np.array_equal(packed("out")[0], IDS)


def test_a_folder_with_two_sets_is_refused():
    Path("parts").mkdir()
    for name in ("train", "val"):
        IDS.astype("uint16").tofile(f"parts/{name}.bin")
    assert "different sets" in refusal("pack", "parts", "-o", "out", "--tokens", "uint16")


def test_a_second_text_takes_the_characters_of_the_first():
    for name, text in {"a": "abcdef\n", "b": "fed\n", "c": "ab\naz\n"}.items():
        Path(f"{name}.txt").write_text(text)
    stint("pack", "a.txt", "-o", "a", "--tokens", "characters")
    like_a = ["--tokens", "characters", "--classes-from", "a"]
    stint("pack", "b.txt", "-o", "b", *like_a)

    assert packed("b")[0].tolist() == [6, 5, 4, 0]
    assert "c.txt, line 2: 'z' (U+007A)" in refusal("pack", "c.txt", "-o", "c", *like_a)


BAD = {
    "latin-1": ("characters", "a\nb\nfrüh".encode("latin-1"), "line 3: the byte 0xfc is not valid"),
    "cut": ("characters", "a東".encode()[:-1], "cut short"),
    "no-mark": ("characters", "abc".encode("utf-16-le"), "UTF-16 without a byte order mark"),
    "empty": ("characters", b"", "is empty"),
    "pointer": ("bytes", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "odd": ("uint16", IDS.astype("<u2").tobytes()[:-1], "ends within an id"),
    "text": ("uint16", TEXT.encode(), "is text"),
    "wider": ("uint16", IDS.astype("<u4").tobytes(), "--tokens uint32"),
    "narrower": ("uint32", IDS.astype("<u2").tobytes(), "--tokens uint16"),
    "int64": ("uint32", IDS.astype("<i8").tobytes(), "64 bits"),
    "llmc-width": ("uint16", llmc(IDS, 20240801, 7, "<u4"), "--tokens uint32"),
    "llmc-cut": ("uint16", llmc(IDS, 20240520, 1, "<u2", 40001), "its header says 40,001"),
    "llmc-version": ("uint16", llmc(IDS, 20240520, 2, "<u2"), "version 2"),
    "hellaswag": ("uint16", llmc(IDS, 20240522, 1, "<u2"), "HellaSwag"),
    "npy-wide": ("uint16", npy([1, 65536]), "token 1 is 65536, which 16 bits cannot hold"),
    "npy-huge": ("uint32", npy([1, 2**32 + 1]), "token 1 is 4294967297"),
    "npy-labels": ("uint32", npy(np.int8([1, -100])), "token 1 is negative"),
    "npy-floats": ("uint32", npy([1.0]), "not of integers"),
    "xz": ("bytes", lzma.compress(b"text"), "xz; decompress it"),
    "bzip2": ("characters", bz2.compress(b"text"), "bzip2; decompress it"),
    "zstd": ("bytes", bytes.fromhex("28b52ffd2000010000"), "zstd; decompress it"),
    "kind": ("words", b"a", "characters, bytes, uint16 or uint32"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_named_and_leaves_nothing(case):
    kind, contents, cause = BAD[case]
    Path("a").write_bytes(contents)

    assert cause in refusal("pack", "a", "-o", "out", "--tokens", kind)
    assert not Path("out").exists()


def test_options_without_effect_are_refused():
    Path("a.txt").write_text("abc")
    pack = ["pack", "a.txt", "-o", "out", "--tokens", "bytes"]

    assert "--target has no effect" in refusal(*pack, "--target", "x")
    assert "--classes-from has no effect" in refusal(*pack, "--classes-from", "x")


def test_packing_again_compares_and_damage_is_found():
    pack = ["pack", "a.txt", "-o", "out", "--tokens", "characters"]
    Path("a.txt").write_text("abcabc")
    stint(*pack)
    assert "packed already" in stint(*pack).stdout
    Path("a.txt").write_text("abcacb")
    assert "a different data set" in refusal(*pack)

    with h5py.File("out/shard-00000.h5", "r+") as file:
        file["tokens"][0] = 1
    assert "shard-00000.h5" in refusal("inspect", "out", "--verify")
