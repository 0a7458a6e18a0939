"""Quantized layers that safetensors checkpoints store as several tensors."""

import json
import pickle

import numpy as np
import pytest
from ml_dtypes import float8_e5m2

import cliffless
from checkpoints import CONFIGS, fp8, integers, mxfp4, named, save


def opened(folder, tensors, config):
    return cliffless.load(save(folder, named("up", tensors), quantization_config=config))


def check(model, tensors, values, format):
    w = model["up"]
    assert (model.layers, w.format, w.shape) == (["up"], format, values.shape)
    np.testing.assert_array_equal(cliffless.dequantize(w), values)
    assert {k: x.tobytes() for k, x in model.items()} == {
        k: x.tobytes() for k, x in named("up", tensors).items()
    }


@pytest.mark.parametrize("kind", ["gptq", "gptq_v2", "awq", "packed"])
@pytest.mark.parametrize(("group", "symmetric"), [(32, False), (128, True), (256, False)])
def test_integers(tmp_path, kind, group, symmetric):
    tensors, values = integers(kind, 136, 256, group, symmetric)
    model = opened(tmp_path, tensors, CONFIGS[kind])
    check(model, tensors, values, "q4_0" if symmetric and kind != "packed" else "int4")
    np.testing.assert_array_equal(
        cliffless.linear(np.eye(256, dtype="f4"), cliffless.pack(model["up"])), values.T
    )


def test_a_last_group_may_be_short_and_the_config_a_file_of_its_own(tmp_path, monkeypatch):
    tensors, values = integers("gptq", 8, 160, 128)
    save(tmp_path, named("up", tensors))
    (tmp_path / "quantize_config.json").write_text(json.dumps({"bits": 4, "group_size": 128}))
    monkeypatch.chdir(tmp_path)
    model = cliffless.load("model.safetensors")
    monkeypatch.chdir(tmp_path.parent)
    check(model, tensors, values, "int4")


@pytest.mark.parametrize("kind", ["gptq", "packed"])
def test_shuffled_groups_stay_in_blocks(tmp_path, kind):
    tensors, values = integers(kind, 16, 128, shuffled=True)
    model = opened(tmp_path, tensors, CONFIGS[kind])
    check(model, tensors, values, "int4")
    w, x = model["up"], np.eye(128, dtype="f4")
    assert isinstance(w, cliffless.QuantizedMatrix)
    assert w.nbytes == 16 * 4 * 20 + 8 * 128
    packed = cliffless.pack(w)
    for same in (w, packed, cliffless.unpack(packed), *pickle.loads(pickle.dumps((w, packed)))):
        np.testing.assert_array_equal(cliffless.linear(x, same), values.T)
        np.testing.assert_array_equal(cliffless.dequantize(same, np.empty_like(values)), values)
    np.testing.assert_array_equal(cliffless.linear(x, w[3:5]), values[3:5].T)
    gated = cliffless.linear(x, w, activation="relu", gate=packed)
    np.testing.assert_array_equal(gated, (values * values.clip(0)).T)


def test_nothing_takes_reordered_columns_for_plain_ones(tmp_path):
    tensors, values = integers("gptq", 16, 128, shuffled=True)
    w, x = opened(tmp_path, tensors, CONFIGS["gptq"])["up"], np.ones((1, 128), "f4")
    for use in (lambda: w.data, lambda: cliffless.linear(x, values, gate=w)):
        with pytest.raises(TypeError, match="reordered"):
            use()
    with pytest.raises(ValueError, match="different orders"):
        cliffless.linear(x, w, gate=values)
    with pytest.raises(ValueError, match="do not fit"):
        cliffless.linear(np.ones((1, 160), "f4"), w)


def test_groups_of_uneven_sizes_give_real_weights(tmp_path):
    tensors, _ = integers("gptq", 8, 64, symmetric=True)
    tensors["scales"][:] = 0.5
    values = cliffless.dequantize(opened(tmp_path, tensors, CONFIGS["gptq"])["up"])
    tensors["g_idx"][0] = 1
    w = opened(tmp_path, tensors, CONFIGS["gptq"])["up"]
    assert w.dtype == np.float16
    np.testing.assert_array_equal(w, values)


def test_a_config_may_have_pythons_infinity(tmp_path):
    tensors, values = integers("gptq", 8, 64)
    others = {"limits": [-np.inf, np.inf, np.nan], "note": 'a "NaN\\'}
    save(tmp_path, named("up", tensors), **others, quantization_config=CONFIGS["gptq"])
    check(cliffless.load(tmp_path), tensors, values, "int4")


@pytest.mark.parametrize(
    ("rows", "columns", "config"),
    [
        (200, 288, {}),
        (1, 288, {}),
        (1, 96, {}),
        (128, 128, {}),
        (1, 128, {"weight_block_size": [1, 128]}),
        (64, 32, {"weight_block_size": [64, 32]}),
        (32, 64, {"config_groups": {"group_0": {"weights": {"block_structure": [32, 64]}}}}),
    ],
)
def test_fp8(tmp_path, rows, columns, config):
    tensors, values = fp8(
        200, 288, rows, columns, "weight_scale" if rows == 1 else "weight_scale_inv"
    )
    tensors = {k: x.reshape(()) if x.size == 1 else x for k, x in tensors.items()}
    check(opened(tmp_path, tensors, CONFIGS["fp8"] | config), tensors, values, "fp8")


def test_mxfp4(tmp_path):
    tensors, values = mxfp4(3, 5, 64)
    check(opened(tmp_path, tensors, {"quant_method": "mxfp4"}), tensors, values, "mxfp4")


@pytest.mark.parametrize(
    ("kind", "config", "edit", "message"),
    [
        ("gptq", {"quant_method": None}, {}, "needs the quantization_config"),
        ("gptq", {"quant_method": "exl2"}, {}, "'exl2'"),
        ("gptq", {"checkpoint_format": "marlin"}, {}, "'marlin'"),
        ("awq", {"version": "gemv"}, {}, "'gemv'"),
        ("gptq", {}, {"qzeros": np.ones((2, 4), "i4")}, "8 bits"),
        ("gptq", {}, {"qzeros": np.ones((1, 2), "i4")}, r"qzeros of i32 \(1, 2\)"),
        ("gptq", {}, {"qzeros": None}, "lacks its tensor 'up.qzeros'"),
        ("gptq", {}, {"g_idx": np.full(64, 2, "i4")}, "group 2 of 2"),
        ("gptq", {}, {"scales": np.ones((2, 16), "f4")}, "scales of type f32"),
        ("packed", {}, {"weight_shape": np.array([16, 32])}, "8 bits"),
        (
            "packed",
            {"format": "nvfp4-pack-quantized"},
            {"weight_packed": np.ones((16, 32), "u1")},
            "'nvfp4-pack",
        ),
        ("fp8", {}, {"weight": np.ones((16, 64), float8_e5m2)}, "f8_e5m2"),
        ("fp8", {}, {"weight_scale_inv": np.ones((3, 1), "f4")}, "do not fit"),
        ("fp8", {}, {"weight_scale_inv": np.ones((16, 4), "f4")}, "groups of 16"),
    ],
)
def test_other_variants_are_refused_by_name(tmp_path, kind, config, edit, message):
    tensors, _ = fp8(16, 64) if kind == "fp8" else integers(kind, 16, 64)
    tensors = {k: x for k, x in (tensors | edit).items() if x is not None}
    model = opened(tmp_path, tensors, CONFIGS[kind] | config)
    assert len(dict(model)) == len(tensors)
    with pytest.raises(ValueError, match=f"layer 'up' .*{message}"):
        model["up"]
