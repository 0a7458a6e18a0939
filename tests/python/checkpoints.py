"""Writes the tensors of quantized layers as each format lays them out, beside their values."""

import json

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]
CONFIGS = {
    "gptq": {"quant_method": "gptq", "bits": 4},
    "gptq_v2": {"quant_method": "gptq", "checkpoint_format": "gptq_v2"},
    "awq": {"quant_method": "awq", "version": "GEMM"},
    "packed": {"quant_method": "compressed-tensors", "format": "pack-quantized"},
    "fp8": {"quant_method": "fp8"},
}
dice = np.random.default_rng(0)


def words(numbers, axis, order=range(8)):
    eights = np.moveaxis(numbers, axis, -1).astype("u4")
    eights = eights.reshape(len(eights), -1, 8)[..., list(order)]
    packed = (eights << np.arange(0, 32, 4, dtype="u4")).sum(-1, dtype="u4")
    return np.moveaxis(packed, -1, axis).view("i4")


def integers(kind, n, k, group=32, symmetric=False, shuffled=False):
    count = -(-k // group)
    codes = dice.integers(0, 16, (n, k))
    zeros = np.full((n, count), 8) if symmetric else dice.integers(1, 16, (n, count))
    scales = dice.uniform(0.002, 0.02, (n, count)).astype(bfloat16 if kind == "packed" else "f2")
    groups = (dice.permutation(k) if shuffled else np.arange(k)).astype("i4") // group
    values = scales.astype("f4")[:, groups] * (codes - zeros[:, groups]).astype("f4")
    if kind == "packed":
        tensors = {
            "weight_packed": words(codes, 1),
            "weight_scale": scales,
            "weight_shape": np.array([n, k]),
        }
        tensors |= {} if symmetric else {"weight_zero_point": words(zeros, 0)}
        return tensors | ({"weight_g_idx": groups} if shuffled else {}), values
    if kind == "awq":
        tensors = {"qweight": words(codes.T, 1, AWQ_ORDER), "qzeros": words(zeros.T, 1, AWQ_ORDER)}
    else:
        tensors = {
            "qweight": words(codes.T, 0),
            "qzeros": words(zeros.T - (kind == "gptq"), 1),
            "g_idx": groups,
        }
    return tensors | {"scales": scales.T}, values


def fp8(n, k, rows=128, columns=128, name="weight_scale_inv"):
    codes = (dice.normal(size=(n, k)) * 50).astype(float8_e4m3fn)
    scales = dice.uniform(1e-4, 1e-3, (-(-n // rows), -(-k // columns))).astype("f4")
    values = codes.astype("f4") * scales.repeat(rows, 0).repeat(columns, 1)[:n, :k]
    return {"weight": codes, name: scales}, values


def mxfp4(*shape):
    codes = dice.integers(0, 16, shape, np.uint8)
    exponents = dice.integers(118, 123, (*shape[:-1], shape[-1] // 32), np.uint8)
    levels = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    values = np.ldexp(
        np.append(levels, -levels)[codes], exponents.repeat(32, -1).astype("i4") - 127
    )
    blocks = (codes[..., ::2] | codes[..., 1::2] << 4).reshape(*exponents.shape, 16)
    return {"_blocks": blocks, "_scales": exponents}, values


def named(layer, tensors):
    return {layer + ("" if key[0] == "_" else ".") + key: x for key, x in tensors.items()}


def save(folder, tensors, **config):
    kinds = {"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2", "bfloat16": "BF16"}
    header, data = {}, b""
    for name, x in tensors.items():
        kind = kinds.get(x.dtype.name) or f"{x.dtype.kind.upper()}{8 * x.itemsize}"
        header[name] = {
            "dtype": kind,
            "shape": x.shape,
            "data_offsets": [len(data), len(data) + x.nbytes],
        }
        data += x.tobytes()
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(config))
    return folder
