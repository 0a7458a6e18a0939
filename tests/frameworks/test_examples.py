import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import cliffless
import docstrings
from installs import ROOT, example, examples
from test_model_files import write


def run_example_of(page, **given):
    exec(example("python", f"docs/{page}"), given)
    return given


def test_the_example_in_the_page_on_pytorch():
    model = torch.nn.Sequential(torch.nn.Linear(64, 32))
    run_example_of("pytorch.md", model=model)
    assert isinstance(model[0], cliffless.torch.PackedLinear)


def test_the_examples_in_the_page_on_transformers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("model.gguf", "qwen3", num_hidden_layers=1).save_pretrained("stock")
    loading, compiling = examples("python", "docs/transformers.md")
    given = {"name": "stock", "transformers": transformers, "tokens": torch.tensor([[1, 5]])}
    exec(loading, given)
    exec(compiling.replace("model.generate", "generated = model.generate"), given)
    assert given["model"].lm_head.packed.format == "q8_0"
    assert torch.equal(
        given["generated"], given["model"].generate(given["tokens"], max_new_tokens=32)
    )


def test_the_tutorial(capsys):
    exec("".join(examples("python", "docs/tutorial.md")), given := {})
    q8_0, q4_k, *generated = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"q8_0: 53% of the size, error 0\.\d%", q8_0)
    assert re.fullmatch(r"q4_k: 28% of the size, error 7\.\d%", q4_k)
    assert ["Paris" in line for line in generated] == [True, True]
    assert set(given["model"].cliffless_report.packed.values()) == {"q8_0"}


def test_the_example_in_the_page_on_jax():
    ones = np.ones((4, 32), np.float32)
    np.testing.assert_array_equal(run_example_of("jax.md", x=ones, weights=ones)["y"], 0.25)


@pytest.mark.parametrize(
    "thing",
    [
        getattr(module, name)
        for module in (cliffless.torch, cliffless.transformers)
        for name in docstrings.names_of(module)
        if name not in cliffless.__all__ or name == "load"
    ],
    ids=lambda thing: thing.__name__,
)
def test_a_docstring_names_the_arguments_and_its_example_runs(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("model.gguf", "qwen3", num_hidden_layers=1).save_pretrained("checkpoint")
    docstrings.check(thing, torch=torch, AutoModelForCausalLM=transformers.AutoModelForCausalLM)


def output_of(name, *arguments):
    script = ROOT / "examples" / name
    done = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_torch_accelerate():
    lines = output_of("torch_accelerate.py")
    reports = [line for line in lines if "211" in line]
    assert "211 bf16" in reports[0] or cliffless._core.defers_bf16()
    assert "211 q8_0" in reports[-1]
    assert ["Paris" in line for line in lines if re.match(r"cliffless: [\d.]+ s", line)] == [
        True
    ] * 2


def test_jax_matmul():
    assert [line.split()[1] for line in output_of("jax_matmul.py", "--rows", "1")] == ["M", *"111"]


def test_dask_product():
    assert output_of("dask_product.py") == ["(1024, 1536) bfloat16 equal to one call: True"]
