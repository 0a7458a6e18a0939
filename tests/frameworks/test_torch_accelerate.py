import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
import transformers
from torch import nn

from cliffless.torch import PackedLinear, accelerate

TOKENS = torch.tensor([[1, 5, 9, 2, 7]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def llama():
    sizes = {
        "hidden_size": 256,
        "intermediate_size": 96,
        "num_attention_heads": 4,
        "vocab_size": 50,
    }
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**sizes, num_hidden_layers=1, tie_word_embeddings=True)
    ).eval()


def gpt2():
    config = transformers.GPT2Config(
        n_embd=64, n_layer=1, n_head=2, vocab_size=50, n_inner=40, bos_token_id=0, eos_token_id=0
    )
    return transformers.GPT2LMHeadModel(config).eval()


def logits(model):
    with torch.no_grad():
        return model(TOKENS).logits


@pytest.mark.parametrize("make", [llama, gpt2])
@pytest.mark.parametrize(("weights", "error"), [(None, 1e-5), ("q8_0", 0.02), ("q4_k", 0.25)])
def test_a_model_keeps_its_answers_and_its_state(make, weights, error, tmp_path):
    model = make()
    expected, keys = logits(model), list(model.state_dict())
    assert accelerate(model, weights) is model
    assert not any(type(m).__name__ in ("Linear", "Conv1D") for m in model.modules())
    ours = logits(model)
    assert (ours - expected).norm() < error * expected.norm()
    assert list(model.state_dict()) == keys

    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    state = torch.load(file)
    other = accelerate(make(), weights)
    other.load_state_dict(state)
    for same in (other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(logits(same), ours)
    model.save_pretrained(tmp_path)
    stock = type(model).from_pretrained(tmp_path)
    assert (logits(stock) - ours).norm() < error * expected.norm()


def test_the_report_names_each_exception(caplog):
    class Own(nn.Linear):
        pass

    model = nn.Sequential(
        nn.Linear(256, 96),
        nn.Linear(96, 7),
        nn.Linear(7, 32),
        Own(32, 32),
        nn.Linear(32, 32).double(),
        nn.Linear(32, 32, device="meta"),
        nn.Linear(32, 1),
    )
    model[6].weight.data[0, 0] = torch.nan
    report = accelerate(model, "Q4_K").cliffless_report
    assert report.packed == {"0": "q4_k", "1": "q5_0", "2": "f32"}
    assert "rows of 96" in report.notes["1"]
    for reason, word in zip(
        report.left_alone.values(), ["Own", "float64", "meta", "NaN"], strict=True
    ):
        assert word in reason
        assert reason in caplog.text
    assert "packed already" in accelerate(model).cliffless_report.left_alone["0"]


@pytest.mark.parametrize("options", [{"weights": "q9"}, {"weights": "iq2_s"}, {"accuracy": "fast"}])
def test_bad_options_change_nothing(options):
    layer = nn.Linear(256, 2)
    with pytest.raises(ValueError, match=next(iter(options.values()))):
        accelerate(layer, **options)
    assert type(layer) is nn.Linear


def test_originals_are_freed_and_shared_ones_packed_once():
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32))
    model[1].weight = model[0].weight
    calls = []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    storage = weakref.ref(model[0].weight.untyped_storage())
    gc.disable()
    accelerate(model, "q8_0")(torch.ones(32))
    gc.enable()
    assert storage() is None
    assert model[0].packed is model[1].packed
    assert calls == [1]


def test_a_tied_layer_follows_its_parameter():
    model = accelerate(llama())
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert "embed_tokens" in model.cliffless_report.notes["lm_head"]
    with torch.no_grad():
        model.model.embed_tokens.weight[30] = 0
    assert (logits(model)[..., 30] == 0).all()
    model.resize_token_embeddings(60, mean_resizing=False)
    assert logits(model).shape[-1] == 60


@pytest.mark.parametrize("weights", [None, "q8_0"])
def test_a_tied_model_loads_a_state_in_inference_mode(weights):
    source = llama()
    with torch.inference_mode():
        model = accelerate(llama(), weights)
        logits(model)
        model.load_state_dict(source.state_dict())
    assert torch.equal(logits(model), logits(accelerate(source, weights)))


def test_edited_and_bad_states():
    layer = accelerate(nn.Linear(32, 2, bias=False), "q8_0")
    state = layer.state_dict()
    state["weight"].fill_(127)
    layer.load_state_dict(state)
    assert (layer(torch.ones(32)) == 127 * 32).all()
    for bad, cause in [({}, "Missing"), ({"weight": torch.ones(2, 64)}, "size mismatch")]:
        with pytest.raises(RuntimeError, match=cause):
            layer.load_state_dict(bad)
    for write in (lambda w: w.data.zero_(), lambda w: w.__setitem__(0, 1)):
        with pytest.raises(RuntimeError, match="load_state_dict"):
            write(layer.weight)
    with pytest.raises(ValueError, match="upgrade"):
        layer.__setstate__((2, {}))


def test_changes_of_type():
    layer = nn.Linear(8, 4)
    stock, x = copy.deepcopy(layer).half(), torch.randn(3, 8).half()
    accelerate(layer).half()
    assert (layer.packed.format, layer.weight.dtype) == ("f16", torch.float16)
    torch.testing.assert_close(layer(x), stock(x))
    assert type(layer.double()) is nn.Linear
    torch.testing.assert_close(layer.state_dict(), stock.double().state_dict())


def test_models_that_reach_for_their_weights(monkeypatch):
    config = transformers.T5Config(
        d_model=32, d_ff=64, d_kv=8, num_layers=1, num_heads=2, vocab_size=50
    )
    t5 = transformers.T5EncoderModel(config).eval()
    encoder = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval()
    x = torch.randn(2, 3, 32)
    with torch.no_grad():
        expected = t5(TOKENS)[0], encoder(x), encoder.linear1(x), encoder.linear1.weight * 2
        layer = accelerate(encoder).linear1
        doubled = layer.weight * 2
        monkeypatch.setattr(PackedLinear, "_unpacked", None)
        ours = (
            accelerate(t5)(TOKENS)[0],
            encoder(x),
            nn.functional.linear(x, layer.weight, layer.bias),
            doubled,
        )
    torch.testing.assert_close(ours, expected)


def test_gradients_pass_through_and_it_compiles():
    stock = gpt2()
    model = accelerate(copy.deepcopy(stock))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for each in (stock, compiled):
        nn.functional.cross_entropy(each(TOKENS, use_cache=False).logits[0], TOKENS[0]).backward()
    for name in ("transformer.wpe.weight", "transformer.h.0.mlp.c_fc.bias"):
        torch.testing.assert_close(model.get_parameter(name).grad, stock.get_parameter(name).grad)
