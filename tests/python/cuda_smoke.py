"""One call of each kind on a GPU, with NumPy's arrays. scripts/check-cuda runs each class in a
process of its own, where there may be no pytest."""

import os
import unittest

import ml_dtypes
import numpy as np

import cliffless

os.environ["CLIFFLESS_VERBOSE"] = "1"


def integers(*shape):
    """Small enough that their products' sums are exact."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def check_product(dtype, m, plan):
    a, b = integers(m, 128), integers(128, 64)
    c = cliffless.matmul(a.astype(dtype), b.astype(dtype), None, "f32", plan=plan, device="cuda")
    np.testing.assert_array_equal(c, a @ b)


class Products(unittest.TestCase):
    def test_our_kernel(self):
        check_product(np.float32, 1, "direct")

    def test_tensor_cores(self):
        check_product(np.float16, 8, "mma")


class Cublas(unittest.TestCase):
    def test_f16(self):
        check_product(np.float16, 96, "cublaslt")


class Quantized(unittest.TestCase):
    def test_packed_weights(self):
        x, w = integers(1, 256), cliffless.quantize(integers(64, 256), "q4_0")
        for plan in "qwarp", "qmma":
            y = cliffless.linear(x, cliffless.pack(w, "cuda"), plan=plan)
            np.testing.assert_allclose(y, x @ cliffless.dequantize(w).T, atol=1e-3, err_msg=plan)


class Passes(unittest.TestCase):
    def test_convert(self):
        x = integers(1000) / 7
        y = cliffless.convert(x, "bf16", device="cuda")
        assert y.tobytes() == x.astype(ml_dtypes.bfloat16).tobytes()

    def test_softmax(self):
        x = integers(9, 100)
        expected = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
        np.testing.assert_allclose(cliffless.softmax(x, device="cuda"), expected, rtol=1e-5)


if __name__ == "__main__":
    unittest.main()
