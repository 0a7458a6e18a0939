"""Generates text with a Hugging Face model, before and after its linear layers are packed."""

import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import cliffless.torch

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"

tokenizer = AutoTokenizer.from_pretrained(NAME)
prompt = tokenizer("The capital of France is", return_tensors="pt")


def generate(label: str, model: Any) -> None:
    model.generate(**prompt, max_new_tokens=1)
    start = time.perf_counter()
    (tokens,) = model.generate(**prompt, min_new_tokens=16, max_new_tokens=16, do_sample=False)
    print(f"{label}: {time.perf_counter() - start:.2f} s: {tokenizer.decode(tokens)!r}")


def compare(dtype: torch.dtype, **options: Any) -> None:
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype)
    generate(f"PyTorch in {dtype}", model)
    cliffless.torch.accelerate(model, **options)
    print(model.cliffless_report)
    generate("cliffless", model)


compare(torch.bfloat16)  # The model's own weights.
compare(torch.float32, weights="q8_0", accuracy="relaxed")
