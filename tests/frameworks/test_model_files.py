"""from_gguf, and cliffless.torch.save and load. GGUF files are written from stock models."""

import copy
import json
import os

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from torch import nn

import cliffless
from cliffless.torch import accelerate, load, save
from cliffless.transformers import QuantizationConfig, from_gguf
from test_transformers_architectures import EXPERTS, HEADS, SIZES, TOKENS, answer, expect_near

LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8,
}
LONG = {
    "rope_type": "longrope",
    "short_factor": [2.0] * 8,
    "long_factor": [5.0] * 8,
    "partial_rotary_factor": 0.5,
    "attention_factor": 1.2,
}
GEMMA = HEADS | {"query_pre_attn_scalar": 32, "sliding_window": 3}
#: By Transformers' name: GGUF's, and the settings.
MODELS = {
    "llama": ("llama", HEADS | {"rope_parameters": LLAMA_3, "tie_word_embeddings": True}),
    "mistral": ("llama", HEADS | {"head_dim": 16}),
    "mixtral": ("llama", EXPERTS | {"num_local_experts": 4}),
    "qwen2": (
        "qwen2",
        HEADS
        | {
            "rope_parameters": {
                "rope_type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 8192,
            }
        },
    ),
    "qwen3": ("qwen3", HEADS | {"head_dim": 64}),
    "qwen2_moe": ("qwen2moe", EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 64}),
    "qwen3_moe": ("qwen3moe", EXPERTS | {"num_experts": 4, "norm_topk_prob": True}),
    "gemma": ("gemma", HEADS),
    "gemma2": ("gemma2", GEMMA),
    "gemma3_text": ("gemma3", GEMMA | {"num_hidden_layers": 6}),
    "phi3": (
        "phi3",
        {
            "rope_parameters": LONG,
            "max_position_embeddings": 16,
            "original_max_position_embeddings": 4,
        },
    ),
}
NOTES = {
    "max_position_embeddings": "context_length",
    "num_hidden_layers": "block_count",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "head_count",
    "num_key_value_heads": "head_count_kv",
    "head_dim": "key_length",
    "rms_norm_eps": "layer_norm_rms_eps",
    "num_local_experts": "expert_count",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
}


def add_rotation(writer, model):
    config = model.config
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -np.linspace(0, 1, 16, endpoint=False, dtype=np.float32)
        writer.add_tensor("rope_freqs.weight", plain / model.model.rotary_emb.inv_freq.numpy())
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "longrope":
        writer.add_rope_dimension_count(16)
        writer.add_rope_scaling_attn_factors(rope["attention_factor"])
        for which in ("short", "long"):
            writer.add_tensor(f"rope_factors_{which}.weight", np.float32(rope[f"{which}_factor"]))


def write(path, name, format="q8_0", scale=None, **changes):
    """As llama.cpp's converter does. Returns the stock model, with the values of the blocks."""
    architecture, settings = MODELS[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **copy.deepcopy(SIZES | settings | changes))
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(name)
    if scale:
        writer.add_tensor(scale, np.ones(1, "f4"))
    for note, value in {
        v: getattr(config, k) for k, v in NOTES.items() if getattr(config, k, None)
    }.items():
        getattr(writer, f"add_{note}")(value)
    if "gemma" in name and getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    add_rotation(writer, model)
    kind = next(k for k, v in gguf.MODEL_ARCH_NAMES.items() if v == architecture)
    names = gguf.get_tensor_name_map(kind, config.num_hidden_layers)
    for key, tensor in model.named_parameters():
        tensor += torch.randn_like(tensor) / 8
        stored, parts = names.get_name(key, (".weight", ".bias")), [tensor.numpy()]
        stored = [stored]
        if tensor.dim() == 3:
            stored = [
                f"blk.{key.split('.')[2]}.ffn_{x}_exps.weight"
                for x in key.split(".")[-1].split("_")[:-1]
            ]
            parts = np.split(parts[0], len(stored), 1)
        for each, values in zip(stored, parts, strict=True):
            rows = values + 1 if "gemma" in name and "norm" in each else values
            is_quantized = format is not None and values.ndim > 1 and "gate_inp" not in each
            if is_quantized:
                blocks = cliffless.quantize(values, format)
                values[...], rows = cliffless.dequantize(blocks), blocks.data
            if architecture == "llama" and each.endswith(("attn_q.weight", "attn_k.weight")):
                rows = (
                    rows.reshape(-1, 2, config.head_dim // 2, rows.shape[1])
                    .swapaxes(1, 2)
                    .reshape(rows.shape)
                )
            raw = gguf.GGMLQuantizationType[format.upper()] if is_quantized else None
            writer.add_tensor(each, np.ascontiguousarray(rows), raw_dtype=raw)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return model


@pytest.mark.parametrize("name", MODELS)
def test_a_gguf_model_has_the_logits_of_the_expanded_one(name, tmp_path):
    stock = write(tmp_path / "model.gguf", name)
    model = from_gguf(tmp_path / "model.gguf")
    assert type(model) is type(stock)
    assert model.cliffless_report.share > 0.97
    assert set(model.cliffless_report.packed.values()) <= {"q8_0", "f32"}
    expect_near(model, stock)
    model.save_pretrained(tmp_path / "saved")
    assert torch.equal(answer(type(model).from_pretrained(tmp_path / "saved")), answer(model))


@pytest.mark.parametrize("format", [None, "q4_0"])
def test_it_agrees_with_transformers_own_loader(format, tmp_path):
    write(tmp_path / "model.gguf", "llama", format, rope_parameters=None)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path,
        gguf_file="model.gguf",
        config=from_gguf(tmp_path / "model.gguf").config,
        dtype="float32",
    )
    expect_near(from_gguf(tmp_path / "model.gguf"), theirs)
    expect_near(from_gguf(tmp_path / "model.gguf", "relaxed", dtype=torch.bfloat16), theirs, 0.15)


def test_other_files_are_refused_by_name(tmp_path):
    for architecture, words in (("mamba", "'mamba'.*llama"), ("llama", "no llama.context_length")):
        writer = gguf.GGUFWriter(tmp_path / "model.gguf", architecture)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        with pytest.raises(ValueError, match=words):
            from_gguf(tmp_path / "model.gguf")
    write(tmp_path / "model.gguf", "llama", scale="blk.0.ffn_up.scale")
    with pytest.raises(ValueError, match=r"ffn_up\.scale, which is not applied"):
        from_gguf(tmp_path / "model.gguf")


def test_a_stored_config_keeps_the_order_of_its_patterns_and_has_a_version(tmp_path):
    write(tmp_path / "model.gguf", "qwen3", None).save_pretrained(tmp_path / "stock")
    config = QuantizationConfig(
        {"up_proj": None, "*": "q4_0"}, "relaxed", "lm_head", embeddings=False
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "stock", quantization_config=config
    )
    model.save_pretrained(tmp_path / "saved")
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    assert again.cliffless_report == model.cliffless_report
    assert (again.model.layers[0].mlp.up_proj.packed.format, type(again.lm_head)) == (
        "f32",
        nn.Linear,
    )
    assert torch.equal(answer(again), answer(model))
    base = transformers.AutoModel.from_pretrained(tmp_path / "saved")
    assert torch.equal(base(TOKENS)[0], model.model(TOKENS)[0])

    stored = json.loads((tmp_path / "saved/config.json").read_text())
    stored["quantization_config"]["version"] = 2
    (tmp_path / "saved/config.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="version 2; upgrade"):
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")


def network(width=32):
    model = nn.Sequential(
        nn.Embedding(64, width),
        nn.Linear(width, 40),
        nn.BatchNorm1d(5),
        nn.Linear(40, width),
        nn.Linear(width, 64),
    )
    model[4].weight = model[0].weight
    return model.eval()


@pytest.mark.parametrize("embeddings", [False, True])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_any_module_is_saved_and_loaded(embeddings, device, tmp_path):
    model = accelerate(network(), "q4_0", "relaxed", embeddings=embeddings)
    save(model, tmp_path / "state")
    with torch.device(device):
        other = network()
    assert load(other, tmp_path / "state") is other
    assert torch.equal(other(TOKENS), model(TOKENS))
    assert other[4].packed is other[0].packed if embeddings else other[4].weight is other[0].weight


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    path, model = tmp_path / "state", accelerate(network(), "q8_0")
    expected = model(TOKENS)
    for stored, words in ((network(64), "0.weight has shape"), (network()[:2], "lacks 2.weight")):
        save(accelerate(stored, "q8_0"), path)
        with pytest.raises(ValueError, match=words):
            load(model, path)
    safetensors.torch.save_file({}, path, {"cliffless": '{"version": 2}'})
    with pytest.raises(ValueError, match="version 2; upgrade"):
        load(model, path)
    save(model, path)
    os.truncate(path, path.stat().st_size - 9)
    with pytest.raises(safetensors.SafetensorError):
        load(model, path)
    assert torch.equal(model(TOKENS), expected)
