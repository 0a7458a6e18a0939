import pickle

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import cliffless

EXACT = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
FORMATS = [*EXACT, "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"]
FORMATS += ["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"]
FORMATS += ["tq1_0", "tq2_0", "nvfp4"]
WRITTEN = [*FORMATS[:13], "nvfp4", "fp8"]


def kind(format):
    return gguf.GGMLQuantizationType[format.upper()]


def random_blocks(format, shape):
    size = gguf.quants.quant_shape_to_byte_shape(shape, kind(format))
    return np.random.default_rng(0).integers(0, 256, size, np.uint8)


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("format", FORMATS)
def test_dequantize_is_the_gguf_packages_to_the_bit(format):
    blocks = random_blocks(format, (64, 2560))
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind(format))
    got = cliffless.dequantize(cliffless.QuantizedMatrix(blocks.ravel(), format, (64, 2560)))
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(got), ~numbers)
    np.testing.assert_array_equal(got.view("u4")[numbers], expected.view("u4")[numbers])


@pytest.mark.parametrize(("format", "bits", "step"), [("q1_0", 1, 2), ("q2_0", 2, 1)])
def test_formats_that_the_gguf_package_does_not_decode(format, bits, step):
    codes = np.random.default_rng(0).integers(0, 256, (9, 16), np.uint8)
    scales = normal(9, 1).astype("f2")
    levels = (codes[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(9, -1) * step - 1
    w = cliffless.QuantizedMatrix(np.hstack([scales.view("u1"), codes]), format, levels.shape)
    np.testing.assert_array_equal(cliffless.dequantize(w), levels * scales.astype("f4"))


@pytest.mark.parametrize("prepare", [lambda w: w, cliffless.pack])
@pytest.mark.parametrize("accuracy", ["strict", "relaxed"])
def test_every_8_bit_float_has_its_value(prepare, accuracy):
    codes = np.zeros((256, 32), np.uint8)
    codes[np.arange(256), np.arange(256) % 32] = np.arange(256)
    w = cliffless.QuantizedMatrix(codes, "f8_e4m3", codes.shape)
    values = codes.view(float8_e4m3fn).astype("f4")
    np.testing.assert_array_equal(cliffless.dequantize(w), values)
    for rows in (1, 70):
        y = cliffless.linear(np.ones((rows, 32), "f4"), prepare(w), accuracy=accuracy)
        np.testing.assert_array_equal(y[-1], values.sum(1))


@pytest.mark.parametrize("format", EXACT)
def test_quantize_is_the_gguf_packages_to_the_byte(format):
    w = normal(60, 2080) * 10 ** np.linspace(-9, 3, 60, dtype=np.float32)[:, None]
    w[0], w[1], w[2] = 0, -1, np.round(normal(2080) * 4) / 2
    w[3] = np.resize([127, 0.5, -0.5, 1.5, -2.5, 0.49999997, -127, 126.5], 2080)
    w[4] = np.resize([-0.0, 0.25], 2080)
    np.testing.assert_array_equal(
        cliffless.quantize(w, format).data, gguf.quantize(w, kind(format))
    )


# Root-mean-square errors of ggml's quantizer on normal weights, rounded down.
@pytest.mark.parametrize(
    ("format", "error"), [("q4_k", 0.0712), ("q5_k", 0.0360), ("q6_k", 0.0177)]
)
def test_k_quantizers_are_accurate(format, error):
    w = normal(64, 4096)
    blocks = cliffless.quantize(w, format)
    assert np.sqrt(np.mean((gguf.dequantize(blocks.data, kind(format)) - w) ** 2)) < error
    flat = np.repeat(np.float32([[0], [1], [-3], [1e-30]]), 256, axis=1)
    np.testing.assert_allclose(
        cliffless.dequantize(cliffless.quantize(flat, format)), flat, 2e-3, 1e-20
    )


def squared_error(w, format, importance=1):
    return np.mean(importance * (cliffless.dequantize(cliffless.quantize(w, format)) - w) ** 2)


@pytest.mark.parametrize(
    ("format", "error"),
    [
        ("q2_k", 0.29),
        ("q3_k", 0.15),
        ("iq4_nl", 0.076),
        ("iq4_xs", 0.077),
        ("mxfp4", 0.113),
        ("nvfp4", 0.09),
        ("fp8", 0.025),
    ],
)
def test_other_quantizers_are_accurate(format, error):
    assert squared_error(normal(64, 4096), format) < error**2
    flat = np.repeat(np.float32([[0], [1], [-3], [1e-30]]), 256, axis=1)
    np.testing.assert_allclose(
        cliffless.dequantize(cliffless.quantize(flat, format)), flat, 0.04, 1e-20
    )


@pytest.mark.parametrize("format", [each for each in WRITTEN if each not in ("q8_0", "fp8")])
def test_an_importance_lowers_the_error_that_it_weighs(format):
    w, importance = normal(2, 8, 2304), np.exp(2 * normal(2, 2304))
    plain = squared_error(w, format, importance[:, None])
    weighted = cliffless.quantize(w, format, importance=importance)
    assert np.mean(importance[:, None] * (cliffless.dequantize(weighted) - w) ** 2) < 0.98 * plain
    alone = cliffless.quantize(w[1], format, importance=importance[1] * 2.0**40)
    np.testing.assert_array_equal(alone.data, weighted[1].data)
    for sparse in (np.zeros(2304), np.arange(2304) % 100 == 0):
        blocks = cliffless.quantize(w, format, importance=sparse.astype("f4"))
        assert np.mean((cliffless.dequantize(blocks) - w) ** 2) < 1


@pytest.mark.parametrize(
    ("importance", "message"),
    [
        (np.ones(31), r"\(31,\)"),
        (np.ones((2, 32)), "stack"),
        (-np.ones(32), "negative"),
        (np.full(32, np.nan), "finite"),
    ],
)
def test_an_importance_is_checked(importance, message):
    with pytest.raises(ValueError, match=message):
        cliffless.quantize(normal(2, 32), "q4_0", importance=importance)


def test_quantize_takes_any_type_and_strides():
    w = normal(64, 3, 5).astype(bfloat16).T[::-1]
    expected = cliffless.quantize(np.ascontiguousarray(w, np.float32), "q4_0")
    np.testing.assert_array_equal(cliffless.quantize(w, "Q4_0").data, expected.data)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e10])
@pytest.mark.parametrize("format", [each for each in WRITTEN if each not in ("mxfp4", "fp8")])
def test_quantize_refuses_what_the_format_cannot_hold(format, bad):
    w = normal(3, 256)
    w[2, 7] = bad
    with pytest.raises(ValueError, match="row 2"):
        cliffless.quantize(w, format)


@pytest.mark.parametrize("prepare", [lambda w: w, cliffless.pack])
@pytest.mark.parametrize(("accuracy", "tolerance"), [("strict", 1e-4), ("relaxed", 0.6)])
def test_linear(prepare, accuracy, tolerance):
    w, x, bias = cliffless.quantize(normal(50, 512), "q4_k"), normal(2, 3, 512), normal(50)
    expected = x.astype(float) @ cliffless.dequantize(prepare(w)).T + bias
    got = cliffless.linear(x, prepare(w), bias, accuracy=accuracy)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


def test_experts_and_row_slices_copy_nothing():
    experts = cliffless.quantize(normal(3, 10, 64), "q5_1")
    values = cliffless.dequantize(experts)
    for index in [1, (-1, slice(2, 9)), (0, slice(None, None, -3))]:
        part = experts[index]
        assert np.shares_memory(part.data, experts.data)
        np.testing.assert_array_equal(
            cliffless.linear(np.eye(64, dtype="f4"), part), values[index].T
        )
    with pytest.raises(IndexError, match="along K"):
        experts[0][:, :32]


def test_is_not_taken_for_an_array():
    with pytest.raises(TypeError, match="dequantize"):
        cliffless.matmul(normal(32), cliffless.quantize(normal(32, 32), "q8_0"))


def test_pickles_and_unpack_keep_the_bytes():
    w = cliffless.QuantizedMatrix(random_blocks("q3_k", (9, 256)), "q3_k", (9, 256))
    packed = pickle.loads(pickle.dumps(cliffless.pack(w)))
    for same in (pickle.loads(pickle.dumps(w)), cliffless.unpack(packed)):
        assert (same.format, same.shape, same.data.tobytes()) == (
            "q3_k",
            (9, 256),
            w.data.tobytes(),
        )
    assert w.__getstate__()[0] == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((bytes(17), "q4_0", (1, 32)), ValueError, "18 bytes, but data has 17"),
        ((bytes(18), "q4_0", (1, 31)), ValueError, "multiple of 32"),
        ((bytes(18), "q4_k_m", (1, 32)), ValueError, "use one of q4_0"),
        ((bytes(18), "q4_0", (32,)), ValueError, "N, K"),
        ((np.ones(18), "q4_0", (1, 32)), TypeError, "quantize"),
    ],
)
def test_a_matrix_must_fit_its_bytes(arguments, error, message):
    with pytest.raises(error, match=message):
        cliffless.QuantizedMatrix(*arguments)
