"""The contestants of programs.py that make one pass over a batch, and generate nothing."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

import cliffless.torch
from program_models import TEXT
from runners import THREADS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [x for x in TEXT.split(". ") if 60 < len(x) < 200][:32]
Inputs = dict[str, Any]


def accelerated(model: Any, how: str) -> Any:
    """`how` is WEIGHTS,ACCURACY and any flags. Weights that are "stock" stay as they are."""
    weights, accuracy, *_ = f"{how or 'stock'},".split(",")
    if weights == "stock":
        return model
    strict_or_not: Any = accuracy
    return cliffless.torch.accelerate(model, None if weights == "dense" else weights, strict_or_not)


def _sentences(name: str, count: int) -> Inputs:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return dict(tokenizer(SENTENCES[:count], padding=True, return_tensors="pt"))


def _model_and_inputs(name: str, dtype: str) -> tuple[Any, Callable[[int], Inputs]]:
    """Those with no small checkpoint to download have random weights, at their usual sizes."""
    torch.manual_seed(0)
    load = functools.partial(transformers.AutoModel.from_pretrained, dtype=dtype)
    if name in ("minilm", "bert"):
        path = MINILM if name == "minilm" else "google-bert/bert-base-uncased"
        return load(path), functools.partial(_sentences, path)
    if name == "vit":
        images = torch.randn(4, 3, 224, 224).to(getattr(torch, dtype))
        return load("google/vit-base-patch16-224"), lambda count: {"pixel_values": images[:count]}
    if name == "wavlm":
        waves = torch.randn(2, 32000)
        return transformers.WavLMModel(transformers.WavLMConfig()), lambda count: {
            "input_values": waves[:count]
        }
    if name == "mamba":
        model = transformers.MambaModel(
            transformers.MambaConfig(num_hidden_layers=6, vocab_size=999)
        )
        return model, lambda count: {"input_ids": torch.arange(count)[None]}
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    # 72% of it is padding.
    padding = torch.arange(128) >= torch.tensor([128, *[23] * 7])[:, None]
    x = torch.randn(8, 128, 512)
    return torch.nn.TransformerEncoder(layer, 4), lambda count: {
        "src": x[:count],
        "src_key_padding_mask": padding[:count],
    }


def _torch(
    name: str, dtype: str, how: str = ""
) -> tuple[Callable[[Inputs], Any], Callable[[int], Inputs]]:
    model, inputs = _model_and_inputs(name, "float32" if dtype == "autocast" else dtype)
    model = accelerated(model.eval(), how)
    if "compiled" in how:
        model = torch.compile(model, dynamic=False)

    def run(given: Inputs) -> Any:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=dtype == "autocast"):
            return model(**given)[0]

    return run, inputs


def _onnx(_name: str, dtype: str) -> tuple[Callable[[Inputs], Any], Callable[[int], Inputs]]:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    file = "onnx/model_quantized.onnx" if dtype == "int8" else "onnx/model.onnx"
    session = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", file), options
    )
    return (
        lambda given: torch.from_numpy(
            session.run(None, {k: v.numpy() for k, v in given.items()})[0]
        ),
        functools.partial(_sentences, MINILM),
    )


def measurements_of(host: str, name: str, *rest: str) -> dict[str, Callable[[], float]]:
    run, inputs = (_onnx if host == "onnx" else _torch)(name, *rest)
    given = functools.cache(inputs)

    def seconds(count: int, repeats: int) -> float:
        return min(timeit.repeat(lambda: run(given(count)), number=1, repeat=repeats))

    def worst_cosine() -> float:
        """Of a sentence's embedding, to the stock model's in f32."""
        mask = given(32)["attention_mask"][..., None]
        found, exact = (
            (each(given(32)).float() * mask).sum(1) for each in (run, _torch(name, "float32")[0])
        )
        return float(np.min(torch.cosine_similarity(found, exact).numpy()))

    return {
        "batch": lambda: seconds(32, 2),
        "one input": lambda: seconds(1, 10),
        "worst cosine": worst_cosine,
    }
