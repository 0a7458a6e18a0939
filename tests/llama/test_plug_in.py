import ctypes
import re
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest

from hosts import call, new_context, read, run_example, weights_buffer
from program_models import quantize, write_random

TOKENS = list(range(5, 45))


def logits(path, **options):
    """Of a prompt, and then of single tokens."""
    model = llama_cpp.Llama(str(path), logits_all=True, n_threads=2, n_threads_batch=2, **options)
    for tokens in (TOKENS, [7], [8]):
        model.eval(tokens)
    scores = model.scores[: model.n_tokens].copy()
    model.close()
    return scores


def errors(actual, expected):
    return np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)


def megabytes(log):
    sizes = re.findall(r"CLIFFLESS model buffer size = *([\d.]+)", log)
    return float(sizes[-1]) if sizes else 0


@pytest.mark.parametrize("use_mmap", [True, False])
@pytest.mark.parametrize("kind", ["F16", "BF16", "Q4_0", "Q4_K_M", "Q2_K", "IQ4_XS"])
def test_it_takes_the_weights_and_keeps_the_logits(models, load_plug_in, capfd, kind, use_mmap):
    path = quantize(models / "plain.gguf", kind)
    expected = logits(path)
    load_plug_in()
    actual = logits(path, use_mmap=use_mmap)
    weights = [
        t for t in gguf.GGUFReader(path).tensors if len(t.shape) == 2 and "embd" not in t.name
    ]
    assert megabytes(capfd.readouterr().err) == pytest.approx(
        sum(t.n_bytes for t in weights) / 2**20, abs=0.01
    )
    assert 0 < errors(actual, expected).max() < (0.002 if kind == "F16" else 0.04)


@pytest.mark.parametrize("cache", ["F16", "Q8_0", "Q4_0"])
def test_attention_keeps_the_logits(models, load_plug_in, cache):
    kind = gguf.GGMLQuantizationType[cache].value
    options = {"flash_attn": True, "type_k": kind, "type_v": kind}
    expected = logits(models / "plain.gguf", **options)
    load_plug_in()
    off = errors(logits(models / "plain.gguf", **options), expected)
    assert 0 < off.max() < (0.004 if cache == "F16" else 0.04)


def test_experts(models, load_plug_in):
    path = quantize(models / "experts.gguf", "Q8_0")
    expected = logits(path)
    load_plug_in()
    # Rounding may send a token to another expert.
    off = errors(logits(path), expected)
    assert 0 < np.quantile(off, 0.8) < 0.04
    assert off[-2:].max() < 0.04


@pytest.mark.parametrize("kind", ["TQ1_0", "TQ2_0", "IQ3_S"])
def test_small_formats_are_taken(models, load_plug_in, capfd, kind):
    path = quantize(models / "plain.gguf", kind)
    expected = logits(path)
    load_plug_in()
    assert errors(logits(path), expected).max() < 0.04
    tensors = gguf.GGUFReader(path).tensors
    ours = sum(t.n_bytes for t in tensors if len(t.shape) == 2 and "embd" not in t.name)
    assert megabytes(capfd.readouterr().err) == pytest.approx(ours / 2**20, abs=0.01)


def test_an_adapter(models, load_plug_in, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "lora.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for name, shape in (("a", (4, 256)), ("b", (256, 4))):
        values = np.random.default_rng(0).standard_normal(shape, np.float32) / 8
        writer.add_tensor(f"blk.0.attn_v.weight.lora_{name}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    path, options = (
        quantize(models / "plain.gguf", "Q8_0"),
        {"lora_path": str(tmp_path / "lora.gguf")},
    )
    plain, adapted = logits(path), logits(path, **options)
    load_plug_in()
    assert errors(logits(path, **options), adapted).max() < 0.04 < errors(plain, adapted).min()


def test_weights_can_be_read_back_and_changed_in_part(load_plug_in):
    load_plug_in()
    context = new_context()
    w = call("new_tensor_2d", context, gguf.GGMLQuantizationType.Q8_0, 64, 20)
    rows = call("view_2d", context, w, 64, 2, 68, 3 * 68)
    buffer = weights_buffer(context)
    data = np.random.default_rng(0).bytes(20 * 68)
    call("backend_tensor_set", w, data, 0, len(data))
    assert (read(w, 0, len(data)), read(rows, 5, 100)) == (data, data[209:309])
    call("backend_tensor_set", rows, b"new", 1, 3)
    assert read(w, 0, len(data)) == data[:205] + b"new" + data[208:]
    call("backend_buffer_free", buffer)
    call("free", context)


def test_an_unmodified_program_loads_it(models):
    log = run_example(quantize(models / "plain.gguf", "Q4_0"), CLIFFLESS_VERBOSE="1")
    rows = {int(m) for m in re.findall(r" linear:\S*?:(\d+)x256x256\S* \w+\.qint", log)}
    assert min(rows) == 1 < max(rows)
    # Flash attention is left to llama.cpp to choose, and must stay on.
    assert set(re.findall(r"cliffless: attention:\S* \w+\.(\w+)", log)) >= {"decode"}
    assert "set to disabled" not in log


def test_the_variable_alone_loads_it_once(load_plug_in, library, monkeypatch):
    ggml = ctypes.CDLL(llama_cpp.llama_cpp._lib._name)
    before = ggml.ggml_backend_dev_count()
    monkeypatch.setenv("GGML_BACKEND_PATH", library.decode())
    ggml.ggml_backend_load_all()
    assert ggml.ggml_backend_dev_count() == before + 1
    load_plug_in()
    assert ggml.ggml_backend_dev_count() == before + 1


def test_a_bad_variable_leaves_the_host_as_it_was(models):
    log = run_example(models / "plain.gguf", CLIFFLESS_NUM_THREADS="many")
    assert "not loaded: CLIFFLESS_NUM_THREADS" in log
    assert megabytes(log) == 0


def test_it_starts_no_threads_beside_the_hosts(tmp_path, load_plug_in):
    write_random(tmp_path / "wide.gguf", 512, 1024, 1, 300)
    load_plug_in()
    logits(tmp_path / "wide.gguf")
    assert "cliffless\n" not in [
        path.read_text() for path in Path("/proc/self/task").glob("*/comm")
    ]
