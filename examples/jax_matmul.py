"""Times M x 4096 x 4096 in three types, beside jnp.dot, on JAX's default device."""

import argparse
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp

import cliffless.jax

SIZE = 4096
PRODUCTS = [jax.jit(jnp.dot), jax.jit(cliffless.jax.matmul)]


def seconds(product: Callable[..., jax.Array], a: jax.Array, b: jax.Array) -> float:
    start = time.perf_counter()
    product(a, b).block_until_ready()
    return time.perf_counter() - start


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, nargs="+", default=[8**i for i in range(6)])
weights = jax.random.normal(jax.random.key(0), (SIZE, SIZE))
print(f"{'type':>9}{'M':>7}{'jnp.dot ms':>12}{'cliffless ms':>14}{'speed':>8}")
for dtype in ("bfloat16", "float16", "float32"):
    b = weights.astype(dtype)
    for m in parser.parse_args().rows:
        a = jax.random.normal(jax.random.key(1), (m, SIZE), dtype)
        # They take turns, and the first turn compiles.
        turns = [
            [seconds(product, a, b) for product in PRODUCTS] for _ in range(2 + 10 * (m <= 512))
        ]
        theirs, ours = map(min, zip(*turns, strict=True))
        print(f"{dtype:>9}{m:>7}{theirs * 1e3:>12.2f}{ours * 1e3:>14.2f}{theirs / ours:>7.2f}x")
