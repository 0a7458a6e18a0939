"""PyTorch with the BLAS drop-in preloaded."""

import pytest
import torch

pytestmark = pytest.mark.skipif(
    not torch.backends.mkl.is_available(), reason="these are MKL's names"
)


def test_its_batches_and_16_bit_products_arrive_and_keep_to_its_threads(build, python):
    code = """
import torch
torch.backends.mkldnn.enabled = False
torch.manual_seed(0)
torch.set_num_threads(1)
a, b = torch.randint(-4, 5, (2, 6, 90, 90))
for dtype in (torch.float32, torch.float64, torch.complex64, torch.complex128):
    assert torch.equal(torch.bmm(a.to(dtype), b.to(dtype).mT), (a @ b.mT).to(dtype))
q = torch.randn(1, 1, 40, 24)
attend = torch.nn.functional.scaled_dot_product_attention
for dtype in (torch.bfloat16, torch.float16):
    assert torch.allclose(attend(*[q.to(dtype)] * 3).float(), attend(q, q, q), atol=0.05)
"""
    preload = str(build / "libcliffless_blas.so")
    done = python(code, LD_PRELOAD=preload, CLIFFLESS_VERBOSE="1", OPENBLAS_NUM_THREADS="2")
    assert done.returncode == 0, done.stderr
    for name in ("f32", "f64", "c64", "c128"):
        assert f"matmul:{name}:90x90x90:nt:batch=6" in done.stderr
    assert "bf16" in done.stderr
    assert "threads=2" not in done.stderr
