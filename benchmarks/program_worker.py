"""One contestant of the race of whole programs: HOST:MODEL:TYPE[:HOW]. It answers each line, the
name of a measurement, with a number."""

import ctypes
import json
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

from native import PEERS_FOLDER
from program_models import SMALL_MODEL, WIDE_MODEL, model_file
from runners import THREADS

#: Prose that every Python has.
TEXT = " ".join(" ".join(topics[name] for name in ("execmodel", "objects", "types")).split())
CONTEXT = 512
#: Tokens of a prompt, and tokens to generate.
LENGTHS = {"small": (512, 32), "wide": (128, 8)}


class Transformers:
    def __init__(self, size: str, dtype: str, how: str = "") -> None:
        import torch
        import transformers

        import cliffless.torch

        torch.set_grad_enabled(False)
        self.tensor = torch.tensor
        load = transformers.AutoModelForCausalLM
        if size == "small":
            self.model = load.from_pretrained(SMALL_MODEL, dtype=dtype)
            self.tokens = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)(TEXT).input_ids
        else:
            width, hidden, layers, vocabulary = WIDE_MODEL.values()
            config = transformers.LlamaConfig(
                hidden_size=width,
                intermediate_size=hidden,
                num_hidden_layers=layers,
                vocab_size=vocabulary,
            )
            with torch.device("meta"):
                self.model = load.from_config(config, dtype=dtype).eval()
            # Its own initialisation takes a minute.
            for tensor in (*self.model.to_empty(device="cpu").parameters(), *self.model.buffers()):
                tensor.copy_(torch.randn(tensor.shape[-1]) / 64)
            self.tokens = list(range(3, 3 + CONTEXT))
        if how:
            weights, accuracy, *flags = how.split(",")
            cliffless.torch.accelerate(
                self.model,
                None if weights == "dense" else weights,
                "strict" if accuracy == "strict" else "relaxed",
            )
            if "own_pool" in flags:
                # NumPy's arrays go to the library's own threads.
                cliffless.torch.PackedLinear.forward = lambda self, x: torch.from_numpy(  # type: ignore[method-assign]
                    cliffless.linear(x.numpy(), self.packed, accuracy=self.accuracy)
                )

    def prompt(self, tokens: list[int]) -> None:
        self.model(self.tensor([tokens]), logits_to_keep=1)

    def generate(self, count: int) -> None:
        start = self.tensor([self.tokens[:1]])
        self.model.generate(
            start, min_new_tokens=count, max_new_tokens=count, do_sample=False, pad_token_id=0
        )

    def logits(self, tokens: list[int]) -> Any:
        return self.model(self.tensor([tokens])).logits[0].float().numpy()


class Llama:
    def __init__(self, size: str, kind: str, how: str = "") -> None:
        sys.path.insert(0, str(PEERS_FOLDER / "llama"))
        import llama_cpp

        if how:
            plug_in = Path(__file__).parents[1] / "build" / "ggml" / "libcliffless_ggml.so"
            if not ctypes.CDLL(llama_cpp.llama_cpp._lib._name).ggml_backend_load(bytes(plug_in)):
                raise SystemExit(f"{plug_in} does not load")
        path = model_file(size, kind)
        # Flash attention is the default of llama.cpp's own programs.
        options = {
            "n_threads": THREADS,
            "n_threads_batch": THREADS,
            "flash_attn": True,
            "verbose": False,
        }
        self.open: Callable[..., Any] = lambda **more: llama_cpp.Llama(
            str(path), n_ctx=CONTEXT, **options, **more
        )
        self.model = self.open()
        self.scorer: Any = None
        self.tokens = self.model.tokenize(TEXT.encode())

    def prompt(self, tokens: list[int]) -> None:
        self.model.reset()
        self.model.eval(tokens)

    def generate(self, count: int) -> None:
        self.model.reset()
        for token in self.tokens[:count]:
            self.model.eval([token])

    def logits(self, tokens: list[int]) -> Any:
        self.scorer = self.scorer or self.open(logits_all=True)
        self.scorer.reset()
        self.scorer.eval(tokens)
        return self.scorer.scores[: len(tokens)]


def passages(program: Transformers | Llama) -> list[list[int]]:
    return [program.tokens[first : first + CONTEXT] for first in range(0, 8 * CONTEXT, CONTEXT)]


def perplexity(program: Transformers | Llama) -> float:
    losses = []
    for tokens in passages(program):
        logits = program.logits(tokens)[:-1]
        logits = logits - logits.max(1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), tokens[1:]])
    return math.exp(np.mean(losses))


def logit_error(program: Transformers | Llama) -> float:
    """The root mean square, against the f32 model."""
    exact = Transformers("small", "float32")
    squares = [np.mean((program.logits(t) - exact.logits(t)) ** 2) for t in passages(program)]
    return math.sqrt(np.mean(squares))


def seconds(work: Callable[[], None]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    answers, _ = os.fdopen(os.dup(1), "w", 1), os.dup2(2, 1)  # The hosts may print.
    host, size, *rest = sys.argv[1].split(":")
    program = (Transformers if host == "torch" else Llama)(size, *rest)
    prompt, generated = LENGTHS[size]
    measurements: dict[str, Callable[[], float]] = {
        "prompt": lambda: seconds(lambda: program.prompt(program.tokens[:prompt])) / prompt,
        "generation": lambda: seconds(lambda: program.generate(generated)) / generated,
        "perplexity": lambda: perplexity(program),
        "logit error": lambda: logit_error(program),
    }
    for line in sys.stdin:
        print(json.dumps(measurements[line.strip()]()), file=answers)


if __name__ == "__main__":
    main()
