"""The frameworks' own arrays on a GPU. scripts/check-cuda runs it, where there may be no pytest."""

import importlib.util
import os
import unittest

import numpy as np

import cliffless

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
A = np.arange(12, dtype=np.float32).reshape(3, 4)


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), f"no {module}")


class Frameworks(unittest.TestCase):
    def test_torch_on_its_current_stream(self):
        import torch

        a = torch.from_numpy(A).cuda().bfloat16()
        cliffless.matmul(a, a.T)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(1 << 27)
            c = cliffless.matmul(a.mul_(2), a.T, out_dtype="f32")
            assert not torch.cuda.current_stream().query()
            assert (c.cpu().numpy() == 4 * A @ A.T).all()

    def test_torch_views(self):
        import torch

        z = torch.from_numpy(A * (1 + 2j)).cuda()
        assert torch.equal(cliffless.matmul(z, z.conj().T), z @ z.conj().T)
        x = torch.from_numpy(A).cuda()[1:]
        assert (cliffless.convert(x, "f16", inplace=True).cpu().numpy() == A[1:]).all()

    @needs("cupy")
    def test_cupy(self):
        import cupy

        with cupy.cuda.Stream(non_blocking=True):
            a = cupy.asarray(A)
            assert (cliffless.matmul(a, a.T).get() == A @ A.T).all()
            assert (cliffless.convert(a, "f16", inplace=True).get() == A).all()

    @needs("jax")
    def test_jax(self):
        import jax.numpy as jnp

        a = jnp.asarray(A)
        assert (np.asarray(cliffless.matmul(a + 1, a.T)) == (A + 1) @ A.T).all()


if __name__ == "__main__":
    unittest.main()
