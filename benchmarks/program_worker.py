"""One contestant of the race of whole programs: HOST:MODEL:TYPE[:HOW]. It answers each line, the
name of a measurement, with a number."""

import ctypes
import json
import math
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from native import PEERS_FOLDER
from program_models import MOE_MODEL, SMALL_MODEL, TEXT, WIDE_MODEL, model_file
from runners import THREADS

CONTEXT = 512
#: Tokens of a prompt, and tokens to generate.
LENGTHS = {"small": (512, 32), "wide": (128, 8), "moe": (512, 32)}
#: Of the small model's long prompts, in each host.
LONG_PROMPTS = {"torch": 2048, "llama": 4096, "bench": 4096}


class Transformers:
    def __init__(self, size: str, dtype: str, how: str = "") -> None:
        import torch
        import transformers

        import cliffless.transformers
        from program_encoders import accelerated

        torch.set_grad_enabled(False)
        self.tensor = torch.tensor
        load = transformers.AutoModelForCausalLM
        self.tokens = list(range(3, 3 + CONTEXT))
        if size == "small":
            self.tokens = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)(TEXT).input_ids
        if dtype.isupper():
            self.model = cliffless.transformers.from_gguf(model_file(size, dtype), "relaxed")
        elif size == "small":
            self.model = load.from_pretrained(SMALL_MODEL, dtype=dtype)
        else:
            width, hidden, layers, vocabulary, *experts = (
                WIDE_MODEL if size == "wide" else MOE_MODEL
            ).values()
            sizes = {"hidden_size": width, "num_hidden_layers": layers, "vocab_size": vocabulary}
            config = (
                transformers.Qwen3MoeConfig(
                    moe_intermediate_size=hidden,
                    num_experts=experts[0],
                    num_experts_per_tok=experts[1],
                    **sizes,
                )
                if experts
                else transformers.LlamaConfig(intermediate_size=hidden, **sizes)
            )
            with torch.device("meta"):
                self.model = load.from_config(config, dtype=dtype).eval()
            # Its own initialisation takes a minute.
            for tensor in (*self.model.to_empty(device="cpu").parameters(), *self.model.buffers()):
                tensor.copy_(torch.randn(tensor.shape[-1]) / 64)
            for name, tensor in self.model.named_parameters():
                # Each token must have experts of its own.
                if "embed" in name or name.endswith("mlp.gate.weight"):
                    tensor.normal_(std=1 if "embed" in name else 1 / 64)
        accelerated(self.model, how)
        if "own_pool" in how:
            # NumPy's arrays go to the library's own threads.
            cliffless.torch.PackedLinear.forward = lambda self, x: torch.from_numpy(  # type: ignore[method-assign]
                cliffless.linear(x.numpy(), self.packed, accuracy=self.accuracy)
            )
            for module in self.model.modules():
                vars(module).pop("forward", None)
        self.options: dict[str, Any] = {"do_sample": False, "pad_token_id": 0, "eos_token_id": None}
        if "compiled" in how:
            compiling = transformers.CompileConfig(fullgraph=True, dynamic=False, mode=None)
            compiling._compile_all_devices = True
            self.options |= {"cache_implementation": "static", "compile_config": compiling}

    def prompt(self, tokens: list[int]) -> None:
        self.model(self.tensor([tokens]), logits_to_keep=1)

    def generate(self, count: int) -> None:
        start = self.tensor([self.tokens[:1]])
        self.model.generate(start, max_new_tokens=count, **self.options)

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
        self.open: Callable[..., Any] = lambda **more: llama_cpp.Llama(str(path), **options, **more)
        self.model = self.open(n_ctx=LONG_PROMPTS["llama"] + CONTEXT)
        self.scorer: Any = None
        self.tokens = self.model.tokenize(TEXT.encode())

    def loading(self) -> float:
        """To load it again and evaluate a token, which reads any weights that were only mapped."""
        return seconds(lambda: self.open(n_ctx=CONTEXT).eval(self.tokens[:1]))

    def prompt(self, tokens: list[int]) -> None:
        self.model.reset()
        self.model.eval(tokens)

    def generate(self, count: int) -> None:
        self.model.reset()
        for token in self.tokens[:count]:
            self.model.eval([token])

    def seconds_after(self, length: int, count: int) -> float:
        """To generate after a prompt, which stays in the cache from one call to the next."""
        if self.model.n_tokens < length:
            self.prompt(self.tokens[:length])
        self.model.n_tokens = length

        def generate() -> None:
            for token in self.tokens[:count]:
                self.model.eval([token])

        return seconds(generate)

    def logits(self, tokens: list[int]) -> Any:
        self.scorer = self.scorer or self.open(n_ctx=CONTEXT, logits_all=True)
        self.scorer.reset()
        self.scorer.eval(tokens)
        return self.scorer.scores[: len(tokens)]


class LlamaBench:
    """A llama-bench program of llama.cpp or of ik_llama.cpp, in the better of its ways."""

    def __init__(self, size: str, kind: str, *path: str) -> None:
        self.command = [":".join(path), "-m", str(model_file(size, kind)), "-t", str(THREADS)]
        usage = subprocess.run([self.command[0], "--help"], capture_output=True, text=True).stdout
        self.ways = ["-rtr", "0,1"] if "-rtr" in usage else []
        self.has_depth = "--n-depth" in usage

    def seconds(self, prompt: int, generated: int) -> float:
        """A token of the prompt, or if any are generated after it, one of those."""
        if not generated:
            test = ["-p", str(prompt), "-n", "0"]
        elif self.has_depth:
            test = ["-p", "0", "-n", str(generated), "-d", str(prompt)]
        elif prompt == 1:
            test = ["-p", "0", "-n", str(generated)]
        else:
            test = ["-p", "0", "-n", "0", "-gp", f"{prompt},{generated}"]
        # Its first run touches new memory, which a long one does not notice.
        repeats = "3" if prompt <= CONTEXT else "1"
        command = [*self.command, *test, *self.ways, "-fa", "1", "-r", repeats, "-o", "json"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        rates = ",".join(re.findall(r'"samples_ts": *\[(.*?)\]', output, re.DOTALL))
        return 1 / max(map(float, rates.split(",")))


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


def measurements_of(host: str, size: str, *rest: str) -> dict[str, Callable[[], float]]:
    if host in ("encoder", "onnx"):
        import program_encoders

        return program_encoders.measurements_of(host, size, *rest)
    prompt, generated = LENGTHS[size]
    long = LONG_PROMPTS[host]
    if host == "bench":
        bench = LlamaBench(size, *rest)
        return {
            "prompt": lambda: bench.seconds(prompt, 0),
            "generation": lambda: bench.seconds(1, generated),
            "long prompt": lambda: bench.seconds(long, 0),
            "generation after it": lambda: bench.seconds(long, generated),
        }
    program = (Transformers if host == "torch" else Llama)(size, *rest)
    measurements: dict[str, Callable[[], float]] = {
        "prompt": lambda: seconds(lambda: program.prompt(program.tokens[:prompt])) / prompt,
        "long prompt": lambda: seconds(lambda: program.prompt(program.tokens[:long])) / long,
        "generation": lambda: seconds(lambda: program.generate(generated)) / generated,
        "perplexity": lambda: perplexity(program),
        "logit error": lambda: logit_error(program),
    }
    if isinstance(program, Llama):
        program.generate(1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        measurements |= {"loading": program.loading, "peak MB": lambda: peak}
        after = program.seconds_after
        measurements["generation after it"] = lambda: after(long, generated) / generated
    return measurements


def main() -> None:
    answers, _ = os.fdopen(os.dup(1), "w", 1), os.dup2(2, 1)  # The hosts may print.
    measurements = measurements_of(*sys.argv[1].split(":"))
    for line in sys.stdin:
        print(json.dumps(measurements[line.strip()]()), file=answers)


if __name__ == "__main__":
    main()
