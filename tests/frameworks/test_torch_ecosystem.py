"""What works on a stock model works on an accelerated one."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import peft
import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import prune

from cliffless.torch import PackedLinear, accelerate, restore
from test_torch_accelerate import TOKENS, gpt2, llama, logits


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def adapted(model, modules="all-linear"):
    torch.manual_seed(1)
    is_gpt2 = model.config.model_type == "gpt2"
    config = peft.LoraConfig(
        r=2, target_modules=modules, init_lora_weights=False, fan_in_fan_out=is_gpt2
    )
    return peft.get_peft_model(model, config)


def gradients(model):
    model(TOKENS, labels=TOKENS).loss.backward()
    return {name: x.grad for name, x in model.named_parameters() if x.requires_grad}


@pytest.mark.parametrize("adapter_first", [False, True])
@pytest.mark.parametrize(
    ("make", "modules"), [(llama, "all-linear"), (llama, ["up_proj"]), (gpt2, "all-linear")]
)
def test_an_adapter_trains_and_is_merged_after_restore(make, modules, adapter_first):
    stock = make()
    own = copy.deepcopy(stock)
    model = (
        accelerate(adapted(own, modules)) if adapter_first else adapted(accelerate(own), modules)
    )
    stock = adapted(stock, modules)
    assert any(
        isinstance(x, PackedLinear) for name, x in model.named_modules() if "base_layer" in name
    )
    expected = gradients(stock)
    assert expected
    torch.testing.assert_close(gradients(model), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(RuntimeError, match=r"adapter merged.*restore"):
        model.merge_adapter()
    torch.testing.assert_close(
        logits(restore(model).merge_and_unload()), logits(stock), atol=1e-4, rtol=1e-4
    )


def test_a_layer_that_learns_among_frozen_ones_stays():
    model = nn.Sequential(nn.Linear(64, 64).requires_grad_(False), nn.Linear(64, 2))
    report = accelerate(model).cliffless_report
    assert (list(report.packed), list(report.left_alone)) == (["0"], ["1"])


@pytest.mark.parametrize("weights", [None, "q8_0"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_autocast_gives_stocks_types(weights, mode):
    stock = llama()
    model = accelerate(copy.deepcopy(stock), weights)
    x = torch.randn(3, 256)
    with mode(), torch.autocast("cpu", torch.bfloat16):
        found, expected = (
            (each(TOKENS).logits, each.model.layers[0].mlp(x), each.model.layers[0].mlp.up_proj(x))
            for each in (model, stock)
        )
    torch.testing.assert_close(found, expected, atol=0.04, rtol=0.04)
    assert logits(model).dtype is torch.float32


@pytest.mark.parametrize("made_in", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("used_in", [torch.enable_grad, torch.inference_mode])
def test_weights_are_read_in_any_mode(made_in, used_in):
    layer, x = nn.Linear(8, 4), torch.randn(2, 8, 8)
    values = layer.weight.detach().clone()
    with made_in():
        weight = accelerate(layer).weight
        row = weight[1]
    with used_in():
        found, expected = (
            [
                w.t().clone(),
                w.T[1:].clone(),
                w.detach().view(-1).sum(),
                x @ w.t(),
                w @ x,
                w @ x[0],
                r[None].clone(),
            ]
            for w, r in ((weight, row), (values, values[1]))
        )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_products_with_a_layers_weights_stay_packed(mode, monkeypatch):
    stock, x = nn.Linear(8, 4), torch.randn(2, 3, 8, 8)
    layer = accelerate(copy.deepcopy(stock))
    monkeypatch.setattr(PackedLinear, "_unpacked", None)
    with mode():
        found, expected = (
            [
                x @ m.weight.T,
                m.weight @ x,
                nn.functional.linear(x[0].transpose(0, 1), m.weight, m.bias),
            ]
            for m in (layer, stock)
        )
    torch.testing.assert_close(found, expected)


def test_weights_that_a_model_keeps_using_are_unpacked_a_few_times(monkeypatch):
    layer, calls = accelerate(nn.Linear(8, 4)), []
    unpacked = PackedLinear._unpacked
    monkeypatch.setattr(PackedLinear, "_unpacked", lambda self: calls.append(1) or unpacked(self))
    with torch.no_grad():
        for _ in range(10):
            layer(layer.weight.sum(0))
        assert len(calls) == 3
        layer.load_state_dict({"weight": torch.ones(4, 8)}, strict=False)
        assert layer.weight.sum() == 32
        for _ in range(3):
            layer(torch.ones(8))
    assert layer._kept is None


@pytest.mark.filterwarnings(
    "ignore:The PyTorch API of nested tensors", "ignore:enable_nested_tensor"
)
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
@pytest.mark.parametrize("part", ["", "layers.0", "layers.1", "layers.1.linear2"])
def test_an_encoder_skips_its_padding(part, options, monkeypatch):
    stock = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(32, 2, 48, batch_first=True, **options), 2
    ).eval()
    model = copy.deepcopy(stock)
    accelerate(model.get_submodule(part))
    x, padding = torch.randn(3, 9, 32), torch.arange(9) >= torch.tensor([[2], [9], [4]])
    monkeypatch.setattr(PackedLinear, "_unpacked", None)
    with torch.no_grad():
        # Stock's gives zeros for the padding only if it has skipped it.
        torch.testing.assert_close(
            *(each(x, src_key_padding_mask=padding) for each in (model, stock))
        )
        torch.testing.assert_close(model(x), stock(x))


def test_a_jagged_batch():
    stock = nn.Linear(8, 4)
    x = torch.nested.as_nested_tensor([torch.randn(2, 8), torch.randn(5, 8)], layout=torch.jagged)
    with torch.no_grad():
        assert (accelerate(copy.deepcopy(stock))(x) - stock(x)).values().abs().max() < 1e-5


def test_shared_memory_reaches_a_worker_as_a_handle():
    from multiprocessing.reduction import ForkingPickler

    model, x = accelerate(nn.Sequential(nn.Linear(512, 512)), "q8_0"), torch.randn(512)
    expected = model(x)
    message = ForkingPickler.dumps(model.share_memory())
    assert len(message) < 10_000 < len(pickle.dumps(model))
    other = pickle.loads(message)
    assert other[0].packed._data.data_ptr() == model[0].packed._data.data_ptr()
    assert torch.equal(other(x), expected)
    assert torch.equal(model(x), expected)


SAVING = """
import sys, torch, transformers, cliffless.torch
def megabytes(name):
    return next(int(x.split()[1]) >> 10 for x in open("/proc/self/status") if x.startswith(name))
sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "vocab_size": 64}
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=10, **sizes))
cliffless.torch.accelerate(model, "q4_0")
import ctypes
ctypes.CDLL(None).malloc_trim(0)
open("/proc/self/clear_refs", "w").write("5")
before = megabytes("VmRSS")
model.save_pretrained(sys.argv[1], max_shard_size="16MB")
print(megabytes("VmHWM") - before)
"""


def test_save_pretrained_unpacks_a_shard_at_a_time(tmp_path):
    done = subprocess.run([sys.executable, "-c", SAVING, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) > 160e6
    assert int(done.stdout) < 64


def test_torch_func_grad_of_a_model():
    stock = gpt2()
    model = accelerate(copy.deepcopy(stock))

    def gradient(each):
        parameters = {
            name: stock.get_parameter(name).detach()
            for name, _ in model.named_parameters()
            if "wte" not in name
        }
        return torch.func.grad(
            lambda given: torch.func.functional_call(each, given, TOKENS).logits.square().sum()
        )(parameters)

    torch.testing.assert_close(gradient(model), gradient(stock), atol=1e-4, rtol=1e-4)


def test_a_fused_feed_forward_gives_way_to_hooks_and_new_parts():
    stock, x = llama(), torch.randn(3, 256)
    model = accelerate(copy.deepcopy(stock))
    assert model.cliffless_report.fused == ["model.layers.0.mlp"]
    for change in (
        lambda mlp: None,
        lambda mlp: mlp.up_proj.register_forward_hook(lambda _m, _x, y: y * 2),
        lambda mlp: mlp.act_fn.register_forward_pre_hook(lambda _m, x: -x[0]),
        lambda mlp: setattr(mlp, "act_fn", nn.Tanh()),
        lambda mlp: setattr(mlp, "gate_proj", nn.Sequential(mlp.gate_proj, nn.ReLU())),
    ):
        pair = [pickle.loads(pickle.dumps(each.model.layers[0].mlp)) for each in (model, stock)]
        for mlp in pair:
            change(mlp)
        with torch.no_grad():
            torch.testing.assert_close(pair[0](x), pair[1](x))


def test_an_accelerated_model_is_freed_with_no_collection():
    model = accelerate(llama())
    matrix = weakref.ref(model.model.layers[0].mlp.up_proj.packed)
    gc.collect()
    gc.disable()
    del model
    gc.enable()
    assert matrix() is None


def test_formats_by_layer_mixes_and_skip(caplog):
    config = transformers.LlamaConfig(
        hidden_size=256,
        intermediate_size=256,
        num_attention_heads=4,
        vocab_size=8,
        num_hidden_layers=8,
    )
    stock = transformers.LlamaForCausalLM(config)
    packed = accelerate(
        copy.deepcopy(stock), "Q4_K_M", skip=["layers.7", "no_such"]
    ).cliffless_report.packed
    wider = {"lm_head"} | {
        f"model.layers.{i}.{x}" for i in (0, 3, 6) for x in ("self_attn.v_proj", "mlp.down_proj")
    }
    assert {name for name, format in packed.items() if format != "q4_k"} == wider
    assert {packed[name] for name in wider} == {"q6_k"}
    assert len(packed) == 7 * 7 + 1
    assert "no layer matches 'no_such'" in caplog.text

    report = accelerate(
        stock, {"lm_head": None, "0.*.q_proj": "q8_0", "mlp": "Q4_0"}
    ).cliffless_report
    names = (
        "lm_head",
        *(
            f"model.layers.{x}"
            for x in ("0.self_attn.q_proj", "1.self_attn.q_proj", "1.mlp.up_proj")
        ),
    )
    assert [report.packed[name] for name in names] == ["f32", "q8_0", "f32", "q4_0"]
    with pytest.raises(ValueError, match=r"'int8'.* q8_0.* Q4_K_M") as error:
        accelerate(stock, "int8")
    assert "iq2_s" not in str(error.value)


def test_a_quantized_embedding_shares_its_blocks_with_the_output_layer():
    model = accelerate(llama(), "q8_0", embeddings=True)
    table = model.get_input_embeddings()
    assert isinstance(table, nn.Embedding)
    assert not [name for name, x in model.named_parameters() if x.dim() > 1]
    assert torch.equal(table(TOKENS.T.int()), table.weight[TOKENS.T])
    with pytest.raises(IndexError, match="index 50"):
        table(torch.tensor(50))
    expected = logits(model)
    model.tie_weights()
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert each.lm_head.packed is each.get_input_embeddings().packed
        assert torch.equal(logits(each), expected)
    model.resize_token_embeddings(60, mean_resizing=False)
    assert model.lm_head.weight is table.weight
    torch.testing.assert_close(logits(model)[..., :50], expected, atol=0.01, rtol=0.01)


def test_inductor_calls_packed_layers_without_the_dispatcher():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.mlp, self.last = llama().model.layers[0].mlp, nn.Linear(256, 7)

        def forward(self, x):
            return self.last(self.mlp(x.mT)).bfloat16()

    model = accelerate(Model(), "q8_0")
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    with torch.no_grad():
        for x in (torch.randn(2, 256, 3), torch.randn(4, 256, 9)):
            assert torch.equal(compiled(x), model(x))
        model.last.load_state_dict({"weight": torch.ones(7, 256), "bias": torch.ones(7)})
        with torch.profiler.profile() as profile:
            y = compiled(x)
        assert torch.equal(y, model(x))
    assert not [each.name for each in profile.events() if each.name.startswith("cliffless::")]


def test_a_pruned_layer_becomes_ordinary():
    stock, x = nn.Sequential(nn.Linear(64, 32)), torch.randn(3, 64)
    model = accelerate(copy.deepcopy(stock))
    for each in (stock, model):
        prune.l1_unstructured(each[0], "weight", 0.3)
    assert not isinstance(model[0], PackedLinear)
    torch.testing.assert_close(model(x), stock(x))
    torch.testing.assert_close(model.state_dict(), stock.state_dict())


def test_fx_keeps_packed_layers_as_leaves():
    model = nn.Sequential(nn.Embedding(9, 64), nn.Linear(64, 32))
    accelerate(model, "q8_0", embeddings=True)
    traced, ids = torch.fx.symbolic_trace(model), torch.tensor([1, 8])
    assert [node.target for node in traced.graph.nodes if node.op == "call_module"] == ["0", "1"]
    assert torch.equal(traced(ids), model(ids))


def test_vmap_and_jacrev():
    stock, x = nn.Sequential(nn.Linear(64, 32)), torch.randn(3, 64)
    model = accelerate(copy.deepcopy(stock))
    torch.testing.assert_close(torch.func.vmap(model, 1)(x.T), stock(x))
    torch.testing.assert_close(torch.func.jacrev(model)(x[0]), stock[0].weight)
