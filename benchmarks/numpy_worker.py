"""One side of numpy_jobs.py. It answers each line with a number.

A job's name prepares that job and runs it once, and the answer sums up the result. An empty line
times it, and the answer is seconds a run.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

N = 1500
# A turn repeats its job for this long, since pools that spin slow what comes next.
TURN_SECONDS = 0.25

Array = np.ndarray[Any, Any]
Job = Callable[[], Any]


def power_iteration(a: Array) -> Array:
    v: Array = a[0]
    for _ in range(100):
        v = a @ v
        v /= np.linalg.norm(v)
    return v


def small_steps(a: Array) -> Array:
    """LU takes turns with a product, so the pools change hands at each step."""
    x = a[:200, :200]
    for _ in range(20):
        x = np.linalg.solve(a[:200, :200], x @ a[:200, :200])
    return x


def make_jobs() -> dict[str, Job]:
    cluster, decomposition, neighbors = (
        import_module(f"sklearn.{name}") for name in ("cluster", "decomposition", "neighbors")
    )
    rng = np.random.default_rng(0)
    a = rng.standard_normal((N, N))
    positive = a @ a.T + N * np.eye(N)
    centres = rng.standard_normal((50, 100))
    points = centres[rng.integers(0, 50, 20_000)] + rng.standard_normal((20_000, 100))
    tall = rng.standard_normal((20_000, 300))

    def pca(solver: str) -> Any:
        model = decomposition.PCA(50, svd_solver=solver, random_state=0)
        return model.fit_transform(a)

    kmeans = cluster.KMeans(50, n_init=1, max_iter=20, tol=0, random_state=0)
    knn = neighbors.NearestNeighbors(algorithm="brute").fit(points)
    return {
        "qr": lambda: np.linalg.qr(a).R,
        "svd": lambda: np.linalg.svd(a).S,
        "eigh": lambda: np.linalg.eigh(positive).eigenvalues,
        "matvec": lambda: power_iteration(positive),
        "pca": lambda: pca("full"),
        "randomized-pca": lambda: pca("randomized"),
        "kmeans": lambda: kmeans.fit(points).inertia_,
        "solve": lambda: np.linalg.solve(positive, a),
        "cholesky": lambda: np.linalg.cholesky(positive),
        "knn": lambda: knn.kneighbors(points[:2000] + 1)[0],
        "matmul": lambda: a @ positive,
        "gram": lambda: a @ a.T,
        "covariance": lambda: np.cov(tall, rowvar=False),
        "small-steps": lambda: small_steps(positive),
    }


def time_turn(job: Job) -> float:
    runs, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < TURN_SECONDS:
        job()
        runs += 1
    return seconds / runs


def main() -> None:
    jobs, name = make_jobs(), ""
    for line in sys.stdin:
        name = line.strip() or name
        answer = float(np.abs(jobs[name]()).sum()) if line.strip() else time_turn(jobs[name])
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
