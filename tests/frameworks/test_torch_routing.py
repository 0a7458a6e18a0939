import copy
import pickle

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

from cliffless import _core
from cliffless.torch import accelerate

STOCK = functional.scaled_dot_product_attention


@pytest.fixture
def calls(monkeypatch):
    """The shapes of the keys that attention is given."""
    shapes, attention = [], _core.attention

    def counted(q, k, *rest):
        result = attention(q, k, *rest)
        shapes.append(tuple(k.shape))
        return result

    monkeypatch.setattr(_core, "attention", counted)
    torch.manual_seed(0)
    return shapes


class Attend(nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = nn.Linear(1, 1)

    def forward(self, *arguments, **more):
        return functional.scaled_dot_product_attention(*arguments, **more)


def test_transformers_with_padding_and_a_cache(calls):
    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=32,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_hidden_layers=1,
        vocab_size=50,
    )
    stock = transformers.LlamaForCausalLM(config).eval()
    model = accelerate(copy.deepcopy(stock))
    tokens, mask = torch.randint(50, (2, 9)), torch.tensor([[1] * 9, [0] * 3 + [1] * 6])
    options = {
        "max_new_tokens": 2,
        "min_new_tokens": 2,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    expected = stock.generate(tokens, attention_mask=mask, **options).logits
    assert calls == []
    torch.testing.assert_close(
        model.generate(tokens, attention_mask=mask, **options).logits, expected
    )
    assert calls == [(2, 2, 9, 16), (2, 2, 10, 16)]
    assert functional.scaled_dot_product_attention is STOCK


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"is_causal": True},
        {"scale": 2.0},
        {"attn_mask": torch.tensor([[True] * 4 + [False] * 3])},
    ],
)
def test_any_model_that_calls_the_function(calls, more):
    q, k = torch.randn(2, 5, 3, 8).transpose(1, 2), torch.randn(2, 3, 7, 8)
    model = pickle.loads(pickle.dumps(accelerate(accelerate(Attend()))))
    ours, expected = model(q, k, k, **more), STOCK(q, k, k, **more)
    torch.testing.assert_close(ours, expected, check_stride=True)
    assert len(calls) == 1
    assert functional.scaled_dot_product_attention is STOCK


def test_the_rest_is_left_to_pytorch(calls):
    model, x = accelerate(Attend()), torch.randn(1, 2, 5, 8)
    assert (model(x, x, x, dropout_p=1.0) == 0).all()
    assert model(x.double(), x.double(), x.double()).dtype is torch.float64
    assert model(x.clone().requires_grad_(), x, x).requires_grad
    few = x[:, :, :3]
    assert torch.equal(model(x, few, few, is_causal=True), STOCK(x, few, few, is_causal=True))
    with pytest.raises(RuntimeError):
        model(x, x[..., :3], x)
    assert calls == []
    with torch.autocast("cpu"):
        assert model(x, x, x).dtype is torch.bfloat16
    assert functional.scaled_dot_product_attention is STOCK
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, x, x), STOCK(x, x, x))
