"""Whatever is named, `load` gives the whole model or an error that names the cause."""

import json
import os
import struct

import numpy as np
import pytest
from safetensors.numpy import save_file

import cliffless
from test_gguf import patched, write

INDEX = "model.safetensors.index.json"
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X" + bytes(4080)


def save(folder, files, index=None, value=1):
    """Shard i holds the tensor t<i>. Returns what `values` should give."""
    for i, file in enumerate(files):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        save_file({f"t{i}": np.full(2, value, np.float32)}, folder / file)
    if index:
        weight_map = {f"t{i}": file for i, file in enumerate(files)}
        (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return {f"t{i}": value for i in range(len(files))}


def values(path):
    return {name: tensor[0] for name, tensor in cliffless.load(path).items()}


def numbered(pattern, first, last):
    return [pattern.format(i) for i in range(first, last + 1)]


USUAL = numbered("model-{:05}-of-00002.safetensors", 1, 2)
NUMBERED = {
    "gpt-oss": numbered("model-{:05}-of-00002.safetensors", 0, 2),
    "DeepSeek": numbered("model-{:05}-of-000003.safetensors", 1, 3),
    "unpadded": numbered("model-{}-of-11.safetensors", 1, 11),
    "underscores": numbered("model_{:02}_of_03.safetensors", 1, 3),
    "Qwen": numbered("model.safetensors-{:05}-of-00002.safetensors", 1, 2),
    "variant": numbered("model.fp16-{:05}-of-00002.safetensors", 1, 2),
    "variant last": numbered("model-{:05}-of-00002.fp16.safetensors", 1, 2),
}


@pytest.mark.parametrize("index", [INDEX, None])
@pytest.mark.parametrize("kind", NUMBERED)
def test_numbered_shards(tmp_path, kind, index):
    files = NUMBERED[kind]
    whole = save(tmp_path, files, index)
    for name in ("", *files):
        assert values(tmp_path / name) == whole
    (tmp_path / files[-1]).rename(tmp_path / f"{files[-1]}.incomplete")
    for name in ("", files[0]):
        with pytest.raises(FileNotFoundError, match=files[-1]):
            cliffless.load(tmp_path / name)


@pytest.mark.parametrize(
    ("index", "files"),
    [
        (INDEX, ["layers-0.safetensors", "läyers-1.safetensors", "outside.safetensors"]),
        (INDEX, [*USUAL, "mtp.safetensors"]),
        (INDEX, ["model.safetensors", "./extra.safetensors"]),
        (INDEX, ["parts/a.safetensors", "parts/b.safetensors"]),
        ("model.safetensors.index.fp16.json", ["a.safetensors", "b.safetensors"]),
        ("diffusion_pytorch_model.safetensors.fp16.index.json", ["a.safetensors", "b.safetensors"]),
        (INDEX, ["model-00000-of-00001.safetensors"]),
    ],
)
def test_an_index_speaks_for_shards_of_any_name(tmp_path, monkeypatch, index, files):
    whole = save(tmp_path, files, index)
    for name in ("", index, *files):
        assert values(tmp_path / name) == whole
    monkeypatch.chdir(tmp_path)
    assert values(files[-1]) == values(".") == whole
    (tmp_path / files[0]).unlink()
    with pytest.raises(FileNotFoundError, match=os.path.basename(files[0])):
        cliffless.load(files[-1])


def test_what_earlier_saves_and_other_tools_leave_is_passed_over(tmp_path):
    old = numbered("model-{:05}-of-00003.safetensors", 1, 3)
    stale = save(tmp_path, old, value=2)
    half = save(tmp_path, NUMBERED["variant"], "model.safetensors.index.fp16.json", 3)
    consolidated = save(tmp_path, ["consolidated.safetensors"], value=4)
    whole = save(tmp_path, USUAL, INDEX)
    for name in (INDEX, *USUAL):
        (tmp_path / f"._{name}").write_bytes(APPLE_DOUBLE)
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK\3\4")
    (tmp_path / "config.json").write_text('{"time_step_limit": [0.0, Infinity]}')
    assert values(tmp_path) == values(tmp_path / USUAL[1]) == whole
    assert values(tmp_path / old[0]) == stale
    assert values(tmp_path / NUMBERED["variant"][1]) == half
    assert values(tmp_path / "consolidated.safetensors") == consolidated
    with pytest.raises(ValueError, match="AppleDouble"):
        cliffless.load(tmp_path / f"._{USUAL[0]}")
    single = save(tmp_path, ["model.safetensors"], value=5)
    assert values(tmp_path) == single
    (tmp_path / USUAL[0]).unlink()
    assert values(tmp_path) == single
    (tmp_path / "config.json").write_text('{"transformers_weights": "consolidated.safetensors"}')
    assert values(tmp_path) == consolidated


def test_a_damaged_index_hides_no_shard(tmp_path):
    whole = save(tmp_path, USUAL, INDEX)
    save(tmp_path, ["layers-0.safetensors"])
    (tmp_path / INDEX).write_text('{"weight_map": {"t0": ')
    assert values(tmp_path / USUAL[0]) == whole
    for name in ("", "layers-0.safetensors"):
        with pytest.raises(ValueError, match=r"index\.json: its JSON is damaged"):
            cliffless.load(tmp_path / name)


@pytest.mark.parametrize(
    ("weight_map", "cause"),
    [({}, "no weight_map"), (["a"], "no weight_map"), ({"t0": "../a"}, "not inside its folder")],
)
def test_an_index_that_lists_no_shard_of_its_own(tmp_path, weight_map, cause):
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(ValueError, match=cause):
        cliffless.load(tmp_path)


def test_diffusers(tmp_path):
    unet = tmp_path / "unet"
    save(unet, ["diffusion_pytorch_model.fp16.safetensors"], value=2)
    single = save(unet, ["diffusion_pytorch_model.safetensors"], value=3)
    assert values(unet) == single
    shards = numbered("diffusion_pytorch_model-{:05}-of-00002.safetensors", 1, 2)
    whole = save(unet, shards, "diffusion_pytorch_model.safetensors.index.json")
    assert values(unet) == whole
    save(tmp_path, ["offset_lora.safetensors", "vae/diffusion_pytorch_model.safetensors"])
    (tmp_path / "model_index.json").write_text("{}")
    with pytest.raises(ValueError, match=r"pipeline.*unet vae"):
        cliffless.load(tmp_path)


def test_a_small_file_does_not_stand_for_the_model(tmp_path):
    head = save(tmp_path, ["value_head.safetensors"])
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK\3\4")
    with pytest.raises(ValueError, match=r"PyTorch checkpoint.*value_head"):
        cliffless.load(tmp_path)
    (tmp_path / "value_head.safetensors").rename(tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(ValueError, match="an adapter"):
        cliffless.load(tmp_path)
    assert values(tmp_path / "adapter_model.safetensors") == head
    (tmp_path / "pytorch_model.bin").unlink()
    assert values(tmp_path) == head


def test_the_hubs_cache_and_other_links(tmp_path):
    repository = tmp_path / "models--a--b"
    snapshot = repository / "snapshots" / "1f2e"
    whole = save(snapshot, USUAL, INDEX)
    (repository / "blobs").mkdir()
    for i, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(repository / "blobs" / f"ab{i}")
        file.symlink_to(f"../../blobs/ab{i}")
    with pytest.raises(ValueError, match=r"no main revision.*1f2e"):
        cliffless.load(repository)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("1f2e")
    (tmp_path / "mine.safetensors").symlink_to(snapshot / USUAL[1])
    for path in (repository, snapshot, snapshot / USUAL[0], tmp_path / "mine.safetensors"):
        assert values(path) == whole
    with pytest.raises(ValueError, match=f"one shard.*1f2e/{USUAL[0]}"):
        cliffless.load((snapshot / USUAL[0]).resolve())
    (snapshot / USUAL[0]).resolve().unlink()
    with pytest.raises(FileNotFoundError, match=USUAL[0]):
        cliffless.load(snapshot)


def test_gguf_shards_must_agree(tmp_path):
    def split(folder, names):
        folder.mkdir()
        tensors = {name: (np.ones(8, "f4"), None) for name in names}
        write(folder / "m.gguf", tensors, split_max_tensors=2)
        return sorted(folder.iterdir())

    first, second = split(tmp_path / "new", "abcd")
    split(tmp_path / "old", "abc")[1].replace(second)
    with pytest.raises(ValueError, match="has 4 tensors, but its shards hold 3"):
        cliffless.load(first)
    second.write_bytes(first.read_bytes())
    with pytest.raises(ValueError, match=r"name of shard 2, but split\.no 0"):
        cliffless.load(first)
    # llama.cpp's merge leaves a count of 0.
    patched(first, first.read_bytes().index(b"split.count") + 15, struct.pack("<H", 0))
    assert list(cliffless.load(first)) == ["a", "b"]
