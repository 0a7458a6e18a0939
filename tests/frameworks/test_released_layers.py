"""The layers that a release stored open whole. tests/released/write.py wrote them."""

from pathlib import Path

import pytest
import torch

import cliffless.torch
import cliffless.transformers

FILES = sorted(Path(__file__).parents[1].glob("released/*/layers.pt"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
@pytest.mark.parametrize("format", ["bf16", "q8_0"])
def test_pickled_layers_and_state_dicts(file, format):
    model, state, expected = torch.load(file, weights_only=False)[format]
    fresh = torch.nn.Sequential(torch.nn.Linear(32, 3, dtype=expected.dtype))
    cliffless.torch.accelerate(fresh, None if format == "bf16" else format)
    fresh.load_state_dict(state)
    assert model[0].packed.format == format
    for each in (model, fresh):
        assert torch.equal(each(torch.eye(32, dtype=expected.dtype)), expected)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
def test_a_pickled_tied_layer(file):
    layer, table = torch.load(file, weights_only=False)["tied"]
    assert layer.weight is table.weight
    table.weight.data[1, 2] = 99
    assert torch.equal(layer(torch.eye(32)).T, table.weight)


@pytest.mark.parametrize("file", sorted(Path(__file__).parents[1].glob("released/*/model.pt")))
def test_models_in_their_blocks(file):
    """Releases after 0.1.0 write these."""
    model, expected = torch.load(file, weights_only=False)
    for each in (model, type(model).from_pretrained(file.with_name("pretrained"))):
        torch.testing.assert_close(each(torch.arange(4)[None]).logits, expected)
    layer = cliffless.torch.load(
        torch.nn.Sequential(torch.nn.Linear(32, 3)), file.with_name("layers.safetensors")
    )
    assert torch.equal(
        layer(torch.eye(32)), torch.load(file.with_name("layers.pt"), weights_only=False)["q8_0"][2]
    )
