import os
import subprocess
import sys

PROGRAM = """
import jax, jax.numpy as jnp, numpy as np, cliffless.jax as ours
from jax.sharding import Mesh, PartitionSpec as P

mesh = Mesh(np.array(jax.devices()), ("rows",))
x, w = jax.random.normal(jax.random.key(0), (2, 8, 8)) / 3
ids = jnp.zeros((4, 1), jnp.int32)
for own, stock in [
    (lambda x, w: ours.linear(x, w, w[0]), lambda x, w: x @ w.T + w[0]),
    (lambda x, w: ours.matmul(x, w), lambda x, w: x @ w),
    (lambda x, w: ours.softmax(x @ w), lambda x, w: jax.nn.softmax(x @ w)),
    (lambda x, w: ours.grouped_linear(x, w[None], ids)[:, 0], lambda x, w: x @ w.T),
    (lambda x, w: ours.attention(x, w, w), lambda x, w: jax.nn.softmax(x @ w.T / 8**0.5) @ w),
]:
    def results(f):
        twice = lambda x, w: jax.lax.scan(lambda x, _: (f(x, w), None), x, length=2)[0]
        sharded = jax.shard_map(twice, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
        return jax.jit(jax.value_and_grad(lambda *a: (sharded(*a) ** 2).sum(), (0, 1)))(x, w)

    for found, expected in zip(jax.tree.leaves(results(own)), jax.tree.leaves(results(stock))):
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)
"""


def test_scan_and_grad_inside_shard_map():
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
