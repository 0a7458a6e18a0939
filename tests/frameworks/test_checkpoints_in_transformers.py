"""from_checkpoint, and layers as their formats' own libraries write and decode them."""

import json
import pickle

import numpy as np
import pytest
import torch
from compressed_tensors.compressors import compress_module, decompress_module
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationScheme,
    initialize_module_for_quantization,
)
from safetensors.torch import save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import cliffless
from checkpoints import CONFIGS, fp8, integers, mxfp4, named, save
from cliffless.transformers import from_checkpoint
from test_transformers_architectures import answer, build


@pytest.mark.parametrize(
    "settings",
    [
        {"num_bits": 4, "strategy": "group", "group_size": 32},
        {"num_bits": 4, "strategy": "group", "group_size": 128, "symmetric": False},
        {"num_bits": 4, "strategy": "channel", "symmetric": False},
        {"type": "float", "strategy": "tensor"},
        {"type": "float", "strategy": "channel"},
        {"type": "float", "strategy": "block", "block_structure": [128, 128]},
    ],
)
def test_as_compressed_tensors_decodes(tmp_path, settings):
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 260, bias=False, dtype=torch.bfloat16).requires_grad_(False)
    initialize_module_for_quantization(
        layer, QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**settings))
    )
    layer.weight_scale.data.uniform_(0.004, 0.01)
    if not settings.get("symmetric", True):
        layer.weight_zero_point.data.random_(-8, 8)
    compress_module(layer)
    save_file(named("up", layer.state_dict()), tmp_path / "model.safetensors")
    decompress_module(layer)
    got = torch.from_numpy(cliffless.dequantize(cliffless.load(tmp_path)["up"]))
    assert got.unique().numel() > 10
    assert torch.equal(got.bfloat16(), layer.weight)


def test_as_transformers_decodes_mxfp4():
    tensors, values = mxfp4(2, 8, 64)
    theirs = convert_moe_packed_tensors(
        *map(torch.from_numpy, tensors.values()), dtype=torch.float32
    )
    np.testing.assert_array_equal(theirs.mT, values)


def stored_quantized(model, kind, **settings):
    """Also gives the model the values of those layers."""
    tensors = {}

    def store(layer, rows):
        make = {"fp8": fp8, "mxfp4": mxfp4}.get(kind)
        parts, values = make(*rows.shape) if make else integers(kind, *rows.shape, **settings)
        rows.copy_(torch.from_numpy(values))
        tensors.update(named(layer, parts))

    for name, x in model.requires_grad_(False).named_parameters():
        owner, _, key = name.rpartition(".")
        if x.dim() == 3 and kind == "mxfp4":
            store(name, x.mT)
        elif x.dim() == 3:
            kinds = key.split("_")[:-1]
            for i, expert in enumerate(x):
                for part, rows in zip(kinds, expert.chunk(len(kinds)), strict=True):
                    store(f"{owner}.{i}.{part}_proj", rows)
        elif name.endswith("_proj.weight") and kind != "mxfp4":
            store(owner, x)
        else:
            tensors[name] = x.numpy()
    return tensors


@pytest.mark.parametrize(
    ("architecture", "kind"),
    [
        ("llama", "gptq"),
        ("qwen2", "awq"),
        ("qwen3_moe", "packed"),
        ("qwen3_moe", "fp8"),
        ("gpt_oss", "mxfp4"),
    ],
)
def test_from_checkpoint(tmp_path, architecture, kind):
    stock = build(architecture)
    config = json.loads(stock.config.to_json_string())
    save(
        tmp_path,
        stored_quantized(stock, kind),
        **config,
        quantization_config=CONFIGS.get(kind, {"quant_method": kind}),
    )
    model = from_checkpoint(tmp_path)
    assert {"int4", kind} & set(model.cliffless_report.packed.values())
    torch.testing.assert_close(answer(model), answer(stock), atol=1e-4, rtol=1e-4)
    model.save_pretrained(tmp_path / "again")
    assert torch.equal(answer(type(stock).from_pretrained(tmp_path / "again")), answer(model))


@pytest.mark.parametrize("architecture", ["llama", "qwen3_moe"])
def test_shuffled_groups(tmp_path, architecture):
    stock = build(architecture)
    config = json.loads(stock.config.to_json_string()) | {"quantization_config": CONFIGS["gptq"]}
    model = from_checkpoint(
        save(tmp_path, stored_quantized(stock, "gptq", shuffled=True), **config)
    )
    assert model.cliffless_report.packed["model.layers.0.self_attn.q_proj"] == "int4"
    model.save_pretrained(tmp_path / "again")
    cliffless.torch.save(model, tmp_path / "state")
    for same in (
        model.share_memory(),
        pickle.loads(pickle.dumps(model)),
        type(stock).from_pretrained(tmp_path / "again"),
        cliffless.torch.load(build(architecture), tmp_path / "state"),
    ):
        torch.testing.assert_close(answer(same), answer(stock), atol=1e-4, rtol=1e-4)
    ours, theirs = (each.model.layers[0].self_attn.q_proj for each in (model, stock))
    assert torch.equal(ours.weight.clone(), theirs.weight)
    x = torch.randn(3, ours.in_features, requires_grad=True)
    for layer in (ours, torch.compile(ours, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(
            *(torch.autograd.grad(f(x).square().sum(), x) for f in (layer, theirs))
        )


def test_a_missing_layer_is_named(tmp_path):
    stock = build("llama")
    tensors = {k: x for k, x in stored_quantized(stock, "awq").items() if "1.mlp.up_proj" not in k}
    save(
        tmp_path,
        tensors,
        **json.loads(stock.config.to_json_string()),
        quantization_config=CONFIGS["awq"],
    )
    with pytest.raises(ValueError, match=r"no tensor for model\.layers\.1\.mlp\.up_proj"):
        from_checkpoint(tmp_path)


@pytest.mark.parametrize(
    ("scheme", "more", "message"),
    [
        ({"quant_method": "hqq"}, {}, "'hqq'"),
        ({"transform_config": {"config_groups": {}}}, {}, "transform_config"),
        ({}, {"model.layers.0.mlp.act.scales": np.ones(4, "f2")}, r"act\.scales"),
    ],
)
def test_schemes_that_change_activations_are_refused(tmp_path, scheme, more, message):
    stock = build("llama")
    config = json.loads(stock.config.to_json_string()) | {
        "quantization_config": CONFIGS["awq"] | scheme
    }
    with pytest.raises(ValueError, match=message):
        from_checkpoint(save(tmp_path, stored_quantized(stock, "awq") | more, **config))
