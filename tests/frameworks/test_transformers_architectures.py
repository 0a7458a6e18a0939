"""A tiny random model of each architecture, through all that people do with one."""

import copy
import pickle

import pytest
import torch
import transformers

import cliffless.torch
from cliffless.torch import accelerate
from cliffless.transformers import QuantizationConfig

SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
HEADS = {"num_key_value_heads": 1, "head_dim": 32}
EXPERTS = HEADS | {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
PAIRED = {
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 96,
    "decoder_ffn_dim": 96,
}
WAVES = {"conv_dim": [32], "conv_kernel": [4], "conv_stride": [2], "num_conv_pos_embeddings": 4}
CAUSAL = {
    "llama": HEADS,
    "mistral": HEADS,
    "qwen2": HEADS | {"tie_word_embeddings": True},
    "gemma2": HEADS,
    "gemma3_text": HEADS,
    "phi3": {},
    "gpt2": {},
    "gpt_neox": {},
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 32},
    "bloom": {},
    "falcon": {},
    "mamba": {},
    "mixtral": EXPERTS | {"num_local_experts": 4},
    "qwen2_moe": EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 32},
    "qwen3_moe": EXPERTS | {"num_experts": 4},
    "gpt_oss": EXPERTS | {"num_local_experts": 4},
}
MODELS = {name: ("ForCausalLM", settings) for name, settings in CAUSAL.items()} | {
    "t5": (
        "ForSeq2SeqLM",
        {"d_ff": 96, "d_kv": 32, "num_decoder_layers": 1, "decoder_start_token_id": 0},
    ),
    "bart": ("ForSeq2SeqLM", PAIRED),
    "bert": ("ForMaskedLM", {}),
    "distilbert": ("ForMaskedLM", {"hidden_dim": 96}),
    "deberta-v2": ("", {}),
    "vit": ("", {"image_size": 16, "patch_size": 8}),
    "wavlm": ("", WAVES),
}
TOKENS = torch.tensor([[1, 5, 9, 3, 7], [1, 8, 4, 4, 6]])


def build(name):
    torch.manual_seed(0)
    head, settings = MODELS[name]
    config = transformers.AutoConfig.for_model(name, **SIZES | settings)
    model = getattr(transformers, f"AutoModel{head}").from_config(config).eval()
    # Biases start as zeros, which would hide a misplaced one.
    for key, parameter in model.named_parameters():
        if key.endswith("bias"):
            parameter.data += torch.randn_like(parameter) / 30
    return model


@torch.no_grad()
def answer(model):
    inputs = {
        "pixel_values": torch.linspace(-1, 1, 768).view(1, 3, 16, 16),
        "input_values": torch.linspace(-9, 9, 40).sin()[None],
    }.get(model.main_input_name, TOKENS)
    more = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model(inputs, **more)[0]


def expect_near(model, stock, error=1e-4):
    expected = answer(stock)
    assert (answer(model) - expected).norm() <= error * expected.norm()


@pytest.mark.parametrize("name", MODELS)
def test_an_accelerated_model_does_what_stocks_does(name, tmp_path):
    stock = build(name)
    model = accelerate(copy.deepcopy(stock))
    assert model.cliffless_report.packed
    assert not [
        x
        for x in model.cliffless_report.large_parameters
        if "proj" in x and "experts" in x and "bias" not in x
    ]
    expect_near(model, stock)
    torch.testing.assert_close(model.state_dict(), stock.state_dict(), atol=0, rtol=0)
    if stock.can_generate():
        options = {"max_new_tokens": 3, "do_sample": False, "num_beams": 2}
        assert torch.equal(model.generate(TOKENS, **options), stock.generate(TOKENS, **options))
    model.save_pretrained(tmp_path, max_shard_size="50KB")
    expect_near(type(stock).from_pretrained(tmp_path), stock, 1e-6)
    # Its parametrized convolution cannot be pickled in stock either.
    if name != "wavlm":
        assert torch.equal(answer(pickle.loads(pickle.dumps(model))), answer(model))

    if stock.main_input_name == "input_ids":
        for each in (stock, model):
            each.tie_weights()
            torch.manual_seed(1)
            each.resize_token_embeddings(70, mean_resizing=False)
        expect_near(model, stock)
    assert answer(model.bfloat16().float()).isfinite().all()
    assert [type(x) for x in cliffless.torch.restore(model).modules()] == [
        type(x) for x in stock.modules()
    ]


@pytest.mark.parametrize("name", MODELS)
def test_a_quantized_model_is_stored_in_its_blocks(name, tmp_path):
    stock = build(name)
    stock.save_pretrained(tmp_path / "stock")
    model = type(stock).from_pretrained(
        tmp_path / "stock", quantization_config=QuantizationConfig("q8_0")
    )
    expected = answer(accelerate(copy.deepcopy(stock), "q8_0", embeddings=True))
    assert torch.equal(answer(model), expected)
    expect_near(model, stock, 0.1)

    model.save_pretrained(tmp_path / "blocks")
    cliffless.torch.save(model, tmp_path / "state")
    size = (tmp_path / "stock/model.safetensors").stat().st_size
    for file in ("blocks/model.safetensors", "state"):
        assert (tmp_path / file).stat().st_size < size * (1.08 - 0.7 * model.cliffless_report.share)
    for same in (
        type(stock).from_pretrained(tmp_path / "blocks"),
        cliffless.torch.load(stock, tmp_path / "state"),
        cliffless.torch.load(accelerate(build(name), "q4_0"), tmp_path / "state"),
    ):
        assert same.cliffless_report.packed == model.cliffless_report.packed
        assert torch.equal(answer(same), expected)


def test_the_report_says_what_is_not_packed():
    report = accelerate(build("qwen3_moe"), "q8_0").cliffless_report
    assert report.packed["model.layers.1.mlp.experts.gate_up_proj"] == "q8_0"
    assert list(report.large_parameters) == ["model.embed_tokens.weight"]
    assert 0.93 < report.share < 0.96
    report = accelerate(build("qwen3_moe"), "q8_0", skip="experts").cliffless_report
    assert "not packed: model.layers.0.mlp.experts.gate_up_proj and 1 more: 40%" in str(report)


def test_experts_are_compiled_differentiated_and_loaded():
    stock = build("qwen3_moe")
    model = accelerate(copy.deepcopy(stock))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for each in (stock, compiled):
        each(TOKENS, labels=TOKENS, use_cache=False).loss.backward()
    for name in ("model.embed_tokens.weight", "model.layers.0.mlp.gate.weight"):
        torch.testing.assert_close(model.get_parameter(name).grad, stock.get_parameter(name).grad)
    stock.model.layers[0].mlp.experts.gate_up_proj.data *= 9
    model.load_state_dict(stock.state_dict())
    expect_near(model, stock)
    for each in (stock, model):
        each.model.layers[1].mlp.experts.act_fn = torch.nn.Tanh()
    expect_near(model, stock)
    experts = model.model.layers[0].mlp.experts
    assert type(experts.double()) is type(stock.model.layers[0].mlp.experts)
