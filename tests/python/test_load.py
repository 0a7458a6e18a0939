import gc
import json
import os
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import cliffless


def write(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.fixture
def shards(tmp_path):
    names = {name: f"model-0000{i}-of-00002.safetensors" for i, name in enumerate("ab", 1)}
    for value, (name, file) in enumerate(names.items()):
        save_file({name: np.full(3, value, np.float32)}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": names}, indent=2)
    )
    return tmp_path


def test_reads_what_the_safetensors_package_writes(tmp_path):
    types = [
        "f2",
        "f4",
        "f8",
        "c8",
        "?",
        "i1",
        "i2",
        "i4",
        "i8",
        "u1",
        "u2",
        "u4",
        "u8",
        ml_dtypes.bfloat16,
    ]
    tensors = {str(np.dtype(t)): np.arange(6).reshape(2, 3).astype(t) for t in types}
    tensors |= {"scalar": np.array(3.0), "empty": np.zeros((0, 4), "f4"), 'näme "\n': np.ones(1)}
    save_file(tensors, tmp_path / "m.safetensors", metadata={"format": "pt"})
    model = cliffless.load(tmp_path / "m.safetensors")
    assert sorted(model) == sorted(tensors)
    assert model.metadata == {"format": "pt"}
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(model[name], tensor, strict=True)
    assert model.get("absent") is None


def test_notes_that_are_not_text_and_fields_of_other_tools(tmp_path):
    notes = {"n": -3, "x": 0.5, "none": None, "tree": {"a": [1, 'q"', [], {}], "b": True}, "s": "["}
    header = {"w": entry("U8", [1], 0, 1) | {"more": {"shape": [9]}}, "__metadata__": notes}
    model = cliffless.load(write(tmp_path / "m", header, b"a"))
    assert model["w"].shape == (1,)
    assert model.metadata == {
        key: value if key == "s" else json.dumps(value, separators=(",", ":"))
        for key, value in notes.items()
    }


def test_arrays_are_read_only_views_that_outlive_the_model(tmp_path):
    header = {"byte": entry("F8_E4M3", [1], 0, 1), "w": entry("F32", [1, 2], 1, 9)}
    model = cliffless.load(write(tmp_path / "m", header, b"\x38" + struct.pack("<2f", 2, 3)))
    w = model["w"]
    assert model["byte"].astype(float) == 1
    assert np.shares_memory(w, model["w"])
    del model
    gc.collect()
    assert cliffless.linear([1.0, 1.0], w) == 5
    with pytest.raises(ValueError, match="WRITEABLE"):
        w.flags.writeable = True


@pytest.mark.parametrize(
    "name", ["", "model.safetensors.index.json", "model-00002-of-00002.safetensors"]
)
def test_any_part_of_a_sharded_model_opens_it_all(shards, name):
    assert {k: v[0] for k, v in cliffless.load(shards / name).items()} == {"a": 0, "b": 1}
    (shards / "model-00001-of-00002.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match="model-00001-of-00002"):
        cliffless.load(shards / name)


def test_an_index_saved_by_an_editor_reads_the_same(shards):
    index = shards / "model.safetensors.index.json"
    index.write_text(index.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert list(cliffless.load(index)) == ["a", "b"]


def test_folders(shards):
    (shards / "model.safetensors.index.json").unlink()
    assert list(cliffless.load(str(shards))) == ["a", "b"]
    write(shards / "other.safetensors", {})
    with pytest.raises(ValueError, match=r"several models.*other\.safetensors"):
        cliffless.load(shards)
    (shards / "none").mkdir()
    with pytest.raises(ValueError, match="holds no"):
        cliffless.load(shards / "none")


def test_an_index_must_match_its_shards(shards):
    index = shards / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"b"', '"c"'))
    with pytest.raises(ValueError, match="'c'"):
        cliffless.load(index)
    index.write_text('{"hidden_size": 576}')
    with pytest.raises(ValueError, match="weight_map"):
        cliffless.load(index)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>\r\n<html></html>", "web page"),
        (b"<HTML><body>403</body></HTML>", "web page"),
        (b"", "empty"),
        (b"PK\x03\x04" + bytes(30), "PyTorch checkpoint"),
        (b"Entry not found", "not a safetensors file"),
    ],
)
def test_a_failed_download_is_recognised(tmp_path, content, cause):
    path = tmp_path / os.fsdecode(b"caf\xe9.safetensors")
    path.write_bytes(content)
    with pytest.raises(ValueError, match=cause) as error:
        cliffless.load(path)
    assert str(path) in str(error.value)


def test_a_file_cut_at_any_length_gives_both_sizes(tmp_path):
    path = tmp_path / "m.safetensors"
    save_file({"a": np.ones(5, "f4"), "b": np.ones(3, "f2")}, path)
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        expected = next(size for size in (8, len(whole) - 26, len(whole)) if size > length)
        with pytest.raises(ValueError, match=f"m.safetensors.*expected {expected} .*has {length};"):
            cliffless.load(path)


def test_a_tensor_that_cannot_be_read_fails_alone(tmp_path):
    header = {
        "odd": entry("F4", [2], 0, 1),
        "deep": entry("U8", [1] * 9, 1, 2),
        "fine": entry("U8", [], 2, 3),
    }
    model = cliffless.load(write(tmp_path / "m", header, b"abc"))
    assert model["fine"] == ord("c")
    assert "odd" in model
    with pytest.raises(ValueError, match="'odd' has type F4"):
        model["odd"]
    with pytest.raises(ValueError, match="'deep' has 9 dimensions"):
        model["deep"]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b'{"a": ', "damaged"),
        (b"[1]", "not an object"),
        pytest.param(b'{"a":' + b"[" * 100000, "nested", id="nested"),
        ({"a": 3}, "no dtype"),
        ({"a": entry("F32", [-1], 0, 4)}, "list of sizes"),
        ({"a": entry("F32", [[1]], 0, 4)}, "list of sizes"),
        ({"a": [entry("F32", [1], 0, 4)]}, "no dtype"),
        ({"a": entry("F32", [2], 0, 4)}, "does not fit"),
        (
            {"a": entry("F32", [2**31, 2**31, 1], 0, 0), "b": entry("F32", [1], 0, 4)},
            "does not fit",
        ),
        ({"a": entry("F32", [1], 4, 0)}, "start and an end"),
        ({"a": entry("F32", [1], 0, 4), "b": entry("F32", [1], 0, 4)}, "ends at 4"),
        ({"a": entry("F16", [1], 0, 2)}, "but the file has"),
    ],
)
def test_a_damaged_header_is_refused(tmp_path, header, cause):
    with pytest.raises(ValueError, match=cause):
        cliffless.load(write(tmp_path / "m", header, bytes(4)))


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        cliffless.load(tmp_path / "absent")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="regular file"):
        cliffless.load(tmp_path / "pipe")
