"""A model's total covers the model, or says what share it covers."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from test_gguf import write
from test_quantized import normal, random_blocks

QUICK = ("--batch", "1", "--time", "0")


@pytest.fixture
def bench(cli, tmp_path):
    """Gives the names of the tensors that ran, and their share."""

    def run(tensors=None, **config):
        if tensors:
            save_file(tensors, tmp_path / "model.safetensors")
        if config:
            (tmp_path / "config.json").write_text(json.dumps(config))
        results = json.loads(cli("bench", tmp_path, "--json", *QUICK).stdout)
        assert all(r["correct"] for r in results)
        (share,) = {r["share_of_model"] for r in results}
        return sorted(name for r in results for name in r["tensors"]), share

    return run


def test_the_scales_of_a_gptq_checkpoint_are_not_its_weights(bench, cli, tmp_path):
    layer = {
        "up.qweight": np.ones((8, 64), "i4"),
        "up.qzeros": np.ones((2, 8), "i4"),
        "up.scales": np.ones((2, 64), "f2"),
    }
    others = {"up.g_idx": np.ones(64, "i4"), "embed_tokens.weight": normal(8, 64)}
    head = normal(8, 64)
    share = head.nbytes / sum(t.nbytes for t in (head, *layer.values()))
    assert bench(layer | others | {"lm_head.weight": head}) == (["lm_head.weight"], share)
    text = cli("bench", tmp_path, *QUICK).stdout
    assert "ms a token for only 46.3% of the model's weights" in text
    assert "missing from the total, of type i32 (2 tensors): up.qweight, up.qzeros" in text
    whole = bench(layer | {"lm_head.weight": head}, quantization_config={"quant_method": "gptq"})
    assert whole == (["lm_head.weight", "up"], 1)
    (tmp_path / "config.json").unlink()
    save_file(layer, tmp_path / "model.safetensors")
    assert "no weight matrix" in cli("bench", tmp_path, *QUICK, status=2).stderr


def test_matrices_of_a_format_that_cannot_be_read_count_as_missing(bench, tmp_path):
    odd, known = random_blocks("q8_k", (4, 256)), random_blocks("q4_k", (4, 256))
    tensors = {f"blk.{i}.ffn_up.weight": (odd, "q8_k") for i in range(6)}
    tensors |= {"token_embd.weight": (odd, "q8_k"), "blk.0.attn_v.weight": (known, "q4_k")}
    write(tmp_path / "m.gguf", tensors)
    assert bench() == (["blk.0.attn_v.weight"], 144 / (144 + 7 * 292))


@pytest.mark.parametrize(
    ("config", "is_tied"),
    [
        ({}, True),
        ({"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": True}, True),
        ({"architectures": ["XLMRobertaModel"]}, False),
        ({"text_config": {"tie_word_embeddings": False}}, False),
    ],
)
def test_a_tied_output_layer_is_run(bench, config, is_tied):
    tensors = {name: normal(8, 32) for name in ("up.weight", "wpe.weight", "wte.weight")}
    tensors["attn.bias"] = normal(1, 1, 4, 4)
    assert bench(tensors, **config) == (["up.weight", *["wte.weight"] * is_tied], 1)
    assert bench(tensors | {"lm_head.weight": normal(8, 32)})[0] == ["lm_head.weight", "up.weight"]


@pytest.mark.parametrize("is_causal", [True, False])
def test_a_gguf_encoder_has_no_output_layer(bench, tmp_path, is_causal):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "bert")
    writer.add_causal_attention(is_causal)
    for name in ("blk.0.attn_output.weight", "token_embd.weight"):
        writer.add_tensor(name, normal(8, 32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert bench() == (["blk.0.attn_output.weight", *["token_embd.weight"] * is_causal], 1)


def test_a_token_uses_some_of_a_checkpoints_experts(bench):
    tensors = {f"0.experts.{i}.up.weight": normal(8, 32) for i in range(4)}
    tensors["1.experts.up_proj"] = normal(4, 8, 32)
    tensors["conv.weight"] = normal(8, 8, 4, 4)
    names = [f"0.experts.{i}.up.weight" for i in (0, 1)]
    names += [f"1.experts.up_proj[{i}]" for i in (0, 1)]
    assert bench(tensors, num_experts_per_tok=2) == (names, 0.5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_true_overflow_is_not_wrong(bench, dtype):
    signs = np.sign(normal(64, 256)).astype(dtype)
    assert bench({"up.weight": signs * np.finfo(dtype).max}) == (["up.weight"], 1)
