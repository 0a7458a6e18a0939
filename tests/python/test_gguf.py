import json
import re
import struct

import gguf
import numpy as np
import pytest

import cliffless
from test_quantized import FORMATS, kind, normal, random_blocks


def write(path, tensors, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_array("tokens", ["a", "bc"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_float32("epsilon", 1e-5)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, (data, format) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=format and kind(format))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def small(tmp_path):
    return write(tmp_path / "m.gguf", {"w": (normal(2, 8), None)})


@pytest.mark.parametrize("alignment", [None, 256])
def test_reads_what_the_gguf_package_writes(tmp_path, alignment):
    tensors = {format: (random_blocks(format, (3, 512)), format) for format in FORMATS}
    dense = {"f32": normal(5), "f16": normal(2, 3).astype("f2"), "i32": np.arange(3, dtype="i4")}
    tensors |= {name: (data, None) for name, data in dense.items()}
    tensors["experts"] = (random_blocks("q8_0", (4, 3, 32)), "q8_0")
    model = cliffless.load(write(tmp_path / "m.gguf", tensors, alignment))
    assert list(model) == list(tensors)
    assert (model.metadata["general.architecture"], model.metadata["epsilon"]) == ("llama", "1e-05")
    for format in FORMATS:
        assert (model[format].format, model[format].shape) == (format, (3, 512))
        np.testing.assert_array_equal(model[format].data, tensors[format][0])
    for name, data in dense.items():
        np.testing.assert_array_equal(model[name], data, strict=True)
    np.testing.assert_array_equal(model["experts"][2].data, tensors["experts"][0][2])
    assert not model["experts"].data.flags.writeable


def patched(path, offset, data):
    content = path.read_bytes()
    path.write_bytes(content[:offset] + data + content[offset + len(data) :])
    return path


def test_version_2_reads_the_same(small):
    np.testing.assert_array_equal(cliffless.load(patched(small, 4, b"\2"))["w"], normal(2, 8))


def test_either_shard_opens_both(tmp_path):
    write(tmp_path / "m.gguf", {name: (normal(8), None) for name in "ab"}, split_max_tensors=1)
    first, second = sorted(tmp_path.iterdir())
    assert (
        list(cliffless.load(first))
        == list(cliffless.load(second))
        == list(cliffless.load(tmp_path))
        == ["a", "b"]
    )
    first.rename(tmp_path / "renamed.gguf")
    with pytest.raises(FileNotFoundError, match=r"m-00001-of-00002\.gguf"):
        cliffless.load(second)
    with pytest.raises(ValueError, match="one of 2 shards"):
        cliffless.load(tmp_path / "renamed.gguf")


def test_a_file_cut_at_any_length_gives_both_sizes(small):
    whole = small.read_bytes()
    for length in range(1, len(whole)):
        small.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"m.gguf.*has {length};") as error:
            cliffless.load(small)
        assert length < int(re.search(r"expected (\d+)", str(error.value))[1]) <= len(whole)


def test_big_endian_is_named(tmp_path):
    path = write(tmp_path / "m.gguf", {"w": (normal(8), None)}, endianess=gguf.GGUFEndian.BIG)
    with pytest.raises(ValueError, match="byte order"):
        cliffless.load(path)


def test_a_failed_download_is_recognised(small):
    small.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match=r"m\.gguf.*Git LFS"):
        cliffless.load(small)


def test_a_tensor_of_unknown_type_fails_alone(tmp_path):
    tensors = {"odd": (random_blocks("q8_k", (1, 256)), "q8_k"), "fine": (normal(8), None)}
    path = write(tmp_path / "m.gguf", tensors)
    type_at = path.read_bytes().index(b"odd") + 3 + 4 + 16
    for type_id, name in ((15, "q8_k"), (200, "number 200")):
        model = cliffless.load(patched(path, type_at, bytes([type_id])))
        np.testing.assert_array_equal(model["fine"], normal(8))
        with pytest.raises(ValueError, match=f"'odd' has type {name}"):
            model["odd"]


@pytest.mark.parametrize("k", [64, 40])
def test_8_bit_floats_are_weights_if_their_rows_are_whole_blocks(tmp_path, k):
    codes = np.arange(2 * k, dtype=np.int8).reshape(2, k) // 2
    path = write(tmp_path / "m.gguf", {"odd": (codes, None)})
    w = cliffless.load(patched(path, path.read_bytes().index(b"odd") + 23, bytes([43])))["odd"]
    values = cliffless.dequantize(w) if k == 64 else w.astype("f4")
    np.testing.assert_array_equal(values, codes.view("float8_e4m3fn").astype("f4"))


def test_text_that_is_not_utf_8_reads_as_a_path_would(cli, tmp_path):
    path = write(tmp_path / "m.gguf", {"caf?": (normal(2, 8), None), "b?as": (normal(8), None)})
    content = path.read_bytes()
    for word in (b"caf?", b"b?as", b"llama", b"epsilon"):
        content = content.replace(word, word[:1] + b"\xe9" + word[2:])
    path.write_bytes(content)
    model = cliffless.load(path)
    assert list(model) == ["c\udce9f?", "b\udce9as"]
    np.testing.assert_array_equal(model["c\udce9f?"], normal(2, 8))
    assert model.metadata == {"general.architecture": "l\udce9ama", "e\udce9silon": "1e-05"}
    assert "\ud800" not in model
    assert "b\ufffdas" in cli("bench", path, "--time", "0").stdout


def test_no_count_or_size_is_trusted(small):
    whole = small.read_bytes()
    shape_at = whole.index(b"\1" + bytes(7) + b"w") + 13
    array_count_at = whole.index(b"tokens") + 14
    for offset in (8, 16, 24, array_count_at, shape_at, shape_at + 8, shape_at + 20):
        for huge in (2**40, 2**63, 2**64 - 1):
            small.write_bytes(whole)
            with pytest.raises(ValueError, match=r"m\.gguf"):
                cliffless.load(patched(small, offset, struct.pack("<Q", huge)))


def test_bench_runs_and_quantizes_a_model(cli, tmp_path):
    blocks = cliffless.quantize(normal(40, 256), "q6_k").data
    tensors = {"blk.0.ffn_up.weight": (blocks, "q6_k"), "token_embd.weight": (blocks, "q6_k")}
    tensors |= {"output.weight": (normal(24, 256), None), "ragged.weight": (normal(8, 40), None)}
    path = write(tmp_path / "m.gguf", tensors)
    results = json.loads(
        cli("bench", path, "--quantize", "q4_k", "--relaxed", "--json", "--time", "0").stdout
    )
    assert [r["problem"] for r in results if r["batch"] == 1] == [
        f"linear:{each}:relaxed" for each in ("q6_k:1x40x256", "q4_k:1x24x256", "f32:1x8x40")
    ]
    assert all(r["correct"] for r in results)


def test_bench_runs_as_many_experts_as_a_token_uses(cli, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_expert_used_count(2)
    blocks = cliffless.quantize(normal(5, 24, 64), "q8_0").data
    writer.add_tensor("blk.0.ffn_up_exps.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    done = cli("bench", tmp_path / "m.gguf", "--batch", "1", "--json", "--time", "0")
    (result,) = json.loads(done.stdout)
    assert (result["problem"], result["count"]) == ("linear:q8_0:1x24x64", 2)
    assert result["correct"]
