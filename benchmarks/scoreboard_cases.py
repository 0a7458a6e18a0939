"""The scoreboard's problems: shapes of real programs, and random ones that a seed draws."""

import dataclasses
import math
import random
from collections.abc import Iterator

from cases import COMPLEX, DTYPES, FEW_ROWS, MALLOC_OFFSET, SCALES_AT, Case
from passes import Pass, parse_case

DENSE_TYPES = ("f32", "f64", "bf16", "f16", *COMPLEX)
WEIGHT_TYPES = ("f32", "bf16", "f16")
# A random product is no larger than this, so that its race takes a few seconds.
MOST_FLOPS = 4e9
MOST_WEIGHT_BYTES = 128 << 20

# A layer's weights are N x K. Its M is the number of tokens.
LAYERS = {
    "Llama 2 7B": """
        matmul:f32:1x4096x4096 matmul:f32:48x4096x4096 matmul:bf16:1x11008x4096:nt
        matmul:f16:1x4096x11008:nt matmul:bf16:8x4096x4096 linear:bf16:1x4096x4096
        linear:f16:4x4096x4096 linear:q4_0:1x4096x4096 linear:q8_0:1x4096x4096
        linear:q4_k:1x11008x4096 linear:q6_k:1x4096x11008 linear:q4_0:8x11008x4096
        linear:q4_k:128x4096x4096 linear:q4_0:1x4096x4096:unpacked
        linear:q8_0:1x4096x4096:unpacked linear:q4_k:1x11008x4096:unpacked
        linear:q6_k:1x4096x11008:unpacked
    """,
    "Llama 3 8B": """
        linear:q4_k:4x14336x4096 linear:q6_k:32x1024x4096 linear:q5_k:1x4096x14336
        linear:bf16:16x1024x4096:unpacked matmul:f16:32x1024x4096
    """,
    "Qwen2.5 7B": """
        matmul:f32:1x3584x3584 matmul:f32:1x3584x3584:nt linear:f32:1x3584x3584
        linear:bf16:64x512x3584 linear:q8_0:16x3584x3584 linear:q4_k:8x3584x3584:unpacked
    """,
    "Llama 3.2 1B": """
        matmul:f32:4x8192x2048:nt matmul:f32:16x2048x2048 matmul:bf16:128x2048x2048:nt
        linear:f32:8x2048x8192 linear:f16:1x8192x2048:unpacked linear:q4_0:512x2048x2048
        linear:q8_0:128x8192x2048 linear:q6_k:256x2048x2048 linear:q4_0:128x2048x2048:unpacked
    """,
    "SmolLM2 135M": """
        matmul:bf16:1x1536x576:nt linear:f32:1x576x1536:unpacked linear:bf16:512x1536x576
        linear:q4_0:1x1536x576 linear:q8_0:1x49152x576 linear:q8_0:512x576x1536:unpacked
    """,
    "GPT-2": "matmul:f32:1x2304x768 matmul:f32:256x3072x768 matmul:f16:1x50257x768:nt",
    "BERT base": """
        matmul:f32:128x768x768:nt linear:f32:384x3072x768 linear:f32:128x768x3072:unpacked
        linear:f16:128x768x768
    """,
}
OTHERS = {
    "attention, for a prompt and for one token": """
        matmul:f32:128x128x64:nt:batch=12 matmul:f32:128x64x128:batch=12
        matmul:bf16:197x197x64:nt:batch=12 matmul:f16:256x64x256:batch=8
        matmul:f32:1x1024x128:nt:batch=32 matmul:f32:1x128x1024:batch=32
        matmul:bf16:4x2048x128:nt:batch=8 matmul:f16:4x128x2048:batch=8
    """,
    "ResNet-50's convolutions": "matmul:f32:3136x64x576 matmul:f32:196x256x2304",
    "squares": """
        matmul:f32:16x16x16 matmul:f32:64x64x64 matmul:f32:256x256x256
        matmul:f32:1024x1024x1024 matmul:f32:1536x1536x1536:nt matmul:f64:100x100x100
        matmul:f64:1024x1024x1024 matmul:bf16:1024x1024x1024 matmul:f16:512x512x512
        matmul:c64:512x512x512 matmul:c128:512x512x512
    """,
    "k-means, a covariance, and a panel of LU": """
        matmul:f64:10000x16x64:nt matmul:f64:100x100x20000:nt matmul:f64:2000x2000x64
    """,
    "batches of small matrices": """
        matmul:f32:4x4x4:batch=4096 matmul:f64:3x3x3:batch=10000 matmul:c64:16x16x16:batch=512
        matmul:c128:8x8x8:batch=1024
    """,
    "dot products": """
        matmul:f32:1x1x1000000:serial matmul:f64:1x1x1000000:serial
        matmul:c64:1x1x1000000:serial matmul:c128:1x1x1000000:serial
    """,
    "a search of embeddings, and a solver's step": """
        matmul:f32:50000x1x384 matmul:f64:2000x1x2000
    """,
    "weights, activations and optimizer states": """
        convert:f32:bf16:140x3851 convert:f32:bf16:4096x4096 convert:bf16:f32:512x4096
        convert:f32:f16:128x768 convert:f16:f32:2048x2048:cold convert:bf16:f8_e4m3fn:512x4096
        convert:f64:f32:1000x1000
    """,
    "transposes": """
        convert:f32:f32:2048x2048:t convert:f32:bf16:768x3072:t convert:bf16:bf16:4096x1024:t
        convert:f64:f64:1000x1000:t
    """,
    "attention scores, logits, a router, and classes of pixels": """
        softmax:f32:12x128x128 softmax:bf16:12x197x197 softmax:f16:32x2048 softmax:f32:1x151936
        softmax:f32:256x1000 softmax:f32:4096x8 softmax:f32:21x128x128:axis=0
    """,
}


class Draw:
    """Uses `random()` alone, whose sequence is the same in every version of Python."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed).random

    def size(self, low: int, high: int) -> int:
        """Each doubling is as likely as any other."""
        return round(low * math.pow(high / low, self.random()))

    def pick(self, names: tuple[str, ...]) -> str:
        return names[int(self.random() * len(names))]

    def product(self, like: Case, *ranges: tuple[int, int]) -> Case:
        """With M, N, K and the batch from these ranges."""
        block = 1 if not like.quantized else 256 if like.type.endswith(("_k", "_xs")) else 32
        while True:
            m, n, k, batch = (self.size(*each) for each in ranges)
            case = dataclasses.replace(like, m=m, n=n, k=math.ceil(k / block) * block, batch=batch)
            if case.flops <= MOST_FLOPS and case.weight_bytes <= MOST_WEIGHT_BYTES:
                return case


ONE = (1, 1)


def random_matmuls(draw: Draw) -> Iterator[Case]:
    for index, type in enumerate(DENSE_TYPES):
        plain, transposed = (Case(type, 0, 0, 0, each) for each in (False, True))
        one, other = (plain, transposed) if index % 2 else (transposed, plain)
        for like in (plain, transposed):
            yield draw.product(like, (20, 2000), (20, 2000), (20, 2000), ONE)
        yield draw.product(one, (2, 64), (2, 64), (2, 64), ONE)
        yield draw.product(other, (2, FEW_ROWS), (400, 6000), (400, 6000), ONE)
        yield draw.product(one, ONE, (400, 6000), (400, 6000), ONE)
        yield draw.product(other, (2, 96), (2, 96), (2, 96), (4, 512))
        yield draw.product(plain, (64, 6000), ONE, (64, 4000), ONE)
        yield draw.product(plain, ONE, ONE, (1000, 2_000_000), ONE)


def random_linears(draw: Draw) -> Iterator[Case]:
    weights = ((1000, 8192), (1000, 8192), ONE)
    for type in WEIGHT_TYPES:
        packed = Case(type, 0, 0, 0, transposed=True, packed=True)
        yield draw.product(packed, (1, FEW_ROWS), *weights)
        yield draw.product(packed, (FEW_ROWS + 1, 512), *weights)
        yield draw.product(
            dataclasses.replace(packed, packed=False, unpacked=True), (1, 128), *weights
        )
    for format in SCALES_AT:
        rows = (1, 4) if draw.random() < 0.5 else (5, 512)
        yield draw.product(Case(format, 0, 0, 0), rows, *weights)
    for rows in (ONE, ONE, ONE, (2, FEW_ROWS), (2, FEW_ROWS), (FEW_ROWS + 1, 512)):
        like = Case(draw.pick(tuple(SCALES_AT)), 0, 0, 0, unpacked=True)
        yield draw.product(like, rows, *weights)


def random_passes(draw: Draw) -> Iterator[Pass]:
    for type in DTYPES:
        other = draw.pick(tuple(name for name in DTYPES if name != type))
        yield Pass(type, other, (draw.size(10_000, 4_000_000),))
    for type in ("f64", *WEIGHT_TYPES):
        for out_type in (type, draw.pick(WEIGHT_TYPES)):
            yield Pass(type, out_type, (draw.size(30, 3000), draw.size(30, 3000)), options=("t",))
    for type in WEIGHT_TYPES:
        for lengths in ((2, 100), (100, 100_000)):
            length = draw.size(*lengths)
            yield Pass(type, type, (math.ceil(draw.size(20_000, 2_000_000) / length), length), 1)
        yield Pass(type, type, (draw.size(2, 32), draw.size(4, 256), draw.size(4, 256)), 1)


def from_memory(case: Case) -> Case:
    """A model has too many layers for the cache to keep one. At few rows that is the default."""
    return dataclasses.replace(case, cold=case.m > FEW_ROWS)


def as_allocated(case: Case | Pass) -> Case | Pass:
    return dataclasses.replace(case, offset=MALLOC_OFFSET)


def real_cases() -> list[Case | Pass]:
    layers = [from_memory(Case.parse(word)) for word in " ".join(LAYERS.values()).split()]
    others = [parse_case(word) for word in " ".join(OTHERS.values()).split()]
    return [as_allocated(case) for case in layers + others]


def random_cases(seed: int) -> list[Case | Pass]:
    """Every seed has as many of each kind."""
    draw = Draw(seed)
    drawn: list[Case | Pass] = [
        *random_matmuls(draw),
        *map(from_memory, random_linears(draw)),
        *random_passes(draw),
    ]
    return [as_allocated(case) for case in drawn]


def cases_for(seed: int) -> list[Case | Pass]:
    return list(dict.fromkeys(real_cases() + random_cases(seed)))
