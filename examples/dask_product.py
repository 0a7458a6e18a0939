"""A blocked bf16 product on a local Dask cluster. Each worker packs its weights for its own CPU."""

import numpy as np
from distributed import Client
from ml_dtypes import bfloat16

import cliffless

BLOCK = 512


def main() -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((2 * BLOCK, 1024), np.float32).astype(bfloat16)
    w = random.standard_normal((3 * BLOCK, 1024), np.float32).astype(bfloat16)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        rows = client.scatter([x[i : i + BLOCK] for i in range(0, len(x), BLOCK)])
        columns = client.scatter(
            [cliffless.pack(w[j : j + BLOCK]) for j in range(0, len(w), BLOCK)]
        )
        # A block has all of K, so its sums are rounded once. The workers fill the cores already.
        blocks = [[client.submit(cliffless.linear, a, b, threads=1) for b in columns] for a in rows]
        y = np.block(client.gather(blocks))
    print(
        y.shape,
        y.dtype,
        "equal to one call:",
        np.array_equal(y, cliffless.linear(x, cliffless.pack(w))),
    )


if __name__ == "__main__":
    main()
