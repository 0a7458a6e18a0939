"""The frameworks' own arrays on a GPU. scripts/check-cuda runs each class in a process of its own,
where there may be no pytest."""

import importlib.util
import os
import unittest

import numpy as np

import cliffless

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
A = np.arange(12, dtype=np.float32).reshape(3, 4)


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), f"no {module}")


class PyTorch(unittest.TestCase):
    def test_a_call_goes_on_the_current_stream_and_does_not_wait(self):
        import torch

        with torch.cuda.stream(torch.cuda.Stream()):
            a = torch.from_numpy(A).cuda().bfloat16()
            # The first round compiles, loads and allocates, any of which may outlast the sleep.
            for factor in (4, 16):
                torch.cuda._sleep(1 << 30)
                c = cliffless.matmul(a.mul_(2), a.T, out_dtype="f32")
                is_busy = not torch.cuda.current_stream().query()
                assert (c.cpu().numpy() == factor * A @ A.T).all()
                del c
            assert is_busy

    def test_views(self):
        import torch

        z = torch.from_numpy(A * (1 + 2j)).cuda()
        assert torch.equal(cliffless.matmul(z, z.conj().T), z @ z.conj().T)
        x = torch.from_numpy(A).cuda()[1:]
        assert (cliffless.convert(x, "f16", inplace=True).cpu().numpy() == A[1:]).all()

    def test_a_graph_captures_a_first_call(self):
        import torch

        x, w = torch.zeros(3, 4, device="cuda"), cliffless.pack(A, "cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = cliffless.linear(x, w)
        x.copy_(torch.from_numpy(A))
        graph.replay()
        assert (y.cpu().numpy() == A @ A.T).all()


@needs("cupy")
class CuPy(unittest.TestCase):
    def test_on_its_current_stream(self):
        import cupy

        with cupy.cuda.Stream(non_blocking=True):
            a = cupy.asarray(A)
            assert (cliffless.matmul(a, a.T).get() == A @ A.T).all()
            assert (cliffless.convert(a, "f16", inplace=True).get() == A).all()


@needs("jax")
class Jax(unittest.TestCase):
    def test_an_ffi_call(self):
        import jax

        if jax.default_backend() != "gpu":
            self.skipTest("JAX finds no GPU")
        a = jax.numpy.asarray(A)
        assert (np.asarray(cliffless.matmul(a + 1, a.T)) == (A + 1) @ A.T).all()


if __name__ == "__main__":
    unittest.main()
