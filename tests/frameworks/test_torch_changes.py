"""However weights change after `accelerate`, the model uses the new ones or refuses the change."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import cliffless
from cliffless.torch import PackedLinear, accelerate

X = torch.linspace(-1, 1, 2 * 64).reshape(2, 64)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Tied(nn.Module):
    """Its head comes first, so that a state is loaded into the table after it."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 200, bias=False)
        self.table = nn.Embedding(200, 64)
        self.head.weight = self.table.weight

    def forward(self, x):
        return self.head(x)


def product(weight, format):
    rows = weight.detach().float()
    if format is not None:
        rows = cliffless.dequantize(cliffless.quantize(rows, format))
    return X @ rows.T


def expect(y, weight, format):
    torch.testing.assert_close(y, product(weight, format), atol=1e-4, rtol=1e-4)


def fused_step(model, new):
    model.table.weight.grad = torch.zeros_like(new)
    model.table.weight.grad[7, 5] = 9
    torch.optim.SGD([model.table.weight], lr=1, fused=True).step()


def twice_assigned(model, new):
    for factor in (2, 3):
        model.table.weight.data = new * factor


def halved_then_edited(model, new):
    model.half().table.weight[7, 5] = 9


CHANGES = {
    "state": lambda m, new: m.load_state_dict({"head.weight": new, "table.weight": new}),
    "table's key": lambda m, new: m.load_state_dict({"table.weight": new}, strict=False),
    "table's state": lambda m, new: m.table.load_state_dict({"weight": new}),
    "one element": lambda m, _: m.table.weight.__setitem__((7, 5), 9),
    "data": lambda m, _: m.table.weight.data[7, 5].fill_(9),
    "state_dict": lambda m, _: m.state_dict()["table.weight"][7, 5].fill_(9),
    "numpy": lambda m, new: np.copyto(m.table.weight.detach().numpy(), new.numpy()),
    "fused step": fused_step,
    "assigned data": twice_assigned,
    "half": halved_then_edited,
}


@pytest.mark.parametrize("format", [None, "q8_0"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("change", CHANGES)
def test_a_tied_layer_follows_every_change(change, mode, format):
    with mode():
        model = accelerate(Tied(), format)
        before = model(X)
        CHANGES[change](model, torch.randn(200, 64))
        assert not torch.allclose(model(X), before, atol=0.1)
        expect(model(X), model.table.weight, format)
    assert model.head.weight is model.table.weight


def test_a_row_of_a_tied_layer_has_the_same_bits_in_any_batch():
    model, x = accelerate(Tied()), torch.randn(64, 64)
    assert torch.equal(model(x[:1]), model(x)[:1])


def test_a_tied_layer_is_quantized_only_when_it_has_changed():
    with torch.inference_mode():
        model = accelerate(Tied(), "q8_0")
        first = model.head.packed
        model(X)
        assert model.head.packed is first
    x = X.clone().requires_grad_()
    model(x).sum().backward()
    torch.testing.assert_close(
        x.grad[0],
        cliffless.dequantize(cliffless.quantize(model.table.weight.detach(), "q8_0")).sum(0),
    )


@pytest.mark.parametrize("format", [None, "q8_0"])
def test_a_compiled_model_follows_its_weights(format):
    tied, plain = accelerate(Tied(), format), accelerate(nn.Linear(64, 200, bias=False), format)
    both = torch.compile(lambda x: tied(x) + plain(x), fullgraph=True, backend="aot_eager")
    both(X)
    new = torch.randn(200, 64)
    tied.table.weight.data[7, 5] = 9
    plain.load_state_dict({"weight": new})
    expect(both(X) - product(new, format), tied.table.weight, format)
    x = X.clone().requires_grad_()
    gradients = [torch.autograd.grad(y.sum(), x) for y in (both(x), tied(x) + plain(x))]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("format", [None, "q8_0"])
def test_copies_of_a_tied_model_follow_their_own_weights(format):
    model = accelerate(Tied(), format)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        other(X)
        other.table.weight.data[7, 5] = 9
        expect(other(X), other.table.weight, format)
    expect(model(X), model.table.weight, format)


def test_a_pickle_of_version_1_opens_with_its_parameter_not_its_stale_copy():
    weight = nn.Parameter(torch.randn(200, 64))
    state = vars(nn.Linear(64, 200, bias=False)) | {
        "_parameters": {"weight": weight, "bias": None},
        "packed": cliffless.pack(cliffless.quantize(np.zeros((200, 64), "f4"), "q8_0")),
        "accuracy": "strict",
        "_original": nn.Linear,
        "_is_transposed": False,
        "_dtype": torch.float32,
        "_stamp": (weight.data_ptr(), 0),
    }
    layer = PackedLinear.__new__(PackedLinear)
    layer.__setstate__((1, state))
    expect(layer(X), weight, "q8_0")
    assert layer.__getstate__()[1].keys() == state.keys()


@pytest.mark.parametrize("format", [None, "q8_0"])
def test_weights_that_are_tied_by_their_memory_alone(format):
    model = Tied()
    model.head.weight = nn.Parameter(torch.empty(0))
    model.head.weight.data = model.table.weight.data
    accelerate(model, format).table.weight.data[7, 5] = 9
    expect(model(X), model.table.weight, format)
    model = Tied()
    model.head.weight = nn.Parameter(model.table.weight[:100])
    assert "table.weight" in accelerate(model, format).cliffless_report.left_alone["head"]


@pytest.mark.parametrize("format", [None, "q8_0"])
def test_layers_that_share_weights_load_them_together(format):
    model = nn.ModuleList(nn.Linear(64, 8, bias=False) for _ in range(2))
    model[1].weight = model[0].weight
    accelerate(model, format)
    for each in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model):
        new = torch.randn(8, 64)
        each.load_state_dict({"0.weight": new}, strict=False)
        expect(each[1](X), new, format)
    assert model.double()[0].weight is model[1].weight


@pytest.mark.parametrize("format", [None, "q8_0"])
def test_weights_that_are_lent_or_assigned(format):
    layer = nn.Linear(64, 8, bias=False)
    own, new = layer.weight.detach().clone(), torch.randn(8, 64)
    accelerate(layer, format)
    expect(torch.func.functional_call(layer, {"weight": new}, X), new, format)
    expect(layer(X), own, format)
    layer.weight = nn.Parameter(new[:5])
    expect(layer(X), new[:5], format)
    assert layer.out_features == 5


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "write",
    [
        lambda w: setattr(w, "data", torch.zeros(8, 64)),
        lambda w: w[0].zero_(),
        lambda w: w.data[:, :3].mul_(2),
        lambda w: w.view(-1).copy_(torch.zeros(512)),
        lambda w: w.T.__setitem__(0, 1),
        lambda w: w.chunk(2)[1].zero_(),
        lambda w: torch._foreach_mul_([w], 2),
        lambda w: torch.ones(64, out=w[0]),
        lambda w: w.numpy().fill(0),
    ],
)
def test_a_write_that_would_be_lost_is_refused(write, mode):
    layer = accelerate(nn.Linear(64, 8))
    with mode(), pytest.raises((RuntimeError, ValueError), match=r"load_state_dict|read-only"):
        write(layer.weight)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_views_of_packed_weights_read_as_plain_ones(mode):
    def reads(w):
        file = io.BytesIO()
        torch.save(w[1:3], file)
        file.seek(0)
        return [
            X @ w.T,
            w[2, 3].item(),
            float(f"{w[2, 3]:.3f}"),
            w[1].tolist(),
            w.T[4:].numpy().copy(),
            np.asarray(w[1]).copy(),
            torch.load(file),
            copy.deepcopy(w[1]).mul_(2),
            w.T.contiguous().mul_(2),
            w.double().mul_(2),
            w[[1, 0]].mul_(2),
            torch.cat(w.split(3)[::-1]),
            cliffless.matmul(X, w.T),
        ]

    layer = nn.Linear(64, 8).requires_grad_(False)
    with mode():
        expected = reads(layer.weight)
        torch.testing.assert_close(reads(accelerate(layer).weight), expected)
