import itertools
import re
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import cliffless
import cliffless.torch

ops = torch.ops.cliffless


def random(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, dtype=dtype).requires_grad_(grad)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("grad", [False, True])
def test_tensors_in_and_out(dtype, grad):
    a, w, bias = (
        random(*shape).round().to(dtype).requires_grad_(grad) for shape in ((2, 5, 8), (3, 8), (3,))
    )
    torch.testing.assert_close(cliffless.matmul(a[:, 1::2], w.T), a[:, 1::2] @ w.T, rtol=0, atol=0)
    torch.testing.assert_close(cliffless.linear(a, w, bias), a @ w.T + bias, rtol=0, atol=0)
    torch.testing.assert_close(cliffless.softmax(a, 1), a.softmax(1))
    torch.testing.assert_close(cliffless.log_softmax(a), a.double().log_softmax(-1).to(dtype))
    torch.testing.assert_close(cliffless.matmul(w[0], w[1]), w[0] @ w[1])
    for name in (torch.float8_e5m2, "f8_e5m2", ml_dtypes.float8_e5m2):
        small = cliffless.convert(a.mT, name)
        assert small.dtype == torch.float8_e5m2
        assert torch.equal(small.float(), a.mT.float())


def test_nothing_is_copied():
    x, out = random(4, 6), torch.ones(8, 6)
    expected = x.softmax(-1)
    assert cliffless.softmax(x, out=x) is x
    torch.testing.assert_close(x, expected)
    cliffless.matmul(x, torch.eye(6), out=out[::2], beta=1)
    torch.testing.assert_close(out[::2], x + 1)
    assert (out[1::2] == 1).all()
    half = cliffless.convert(x[1:], torch.float16, inplace=True)
    assert half.data_ptr() == x[1:].data_ptr()
    torch.testing.assert_close(half, expected[1:].half())
    with pytest.raises(ValueError, match="overlaps"):
        cliffless.matmul(out, torch.eye(6), out=out)


def test_autograd_notices_a_write():
    x, saved = random(3, grad=True), random(3)
    y = (x * saved).sum()
    cliffless.softmax(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.backward()
    with torch.inference_mode():
        z = random(3)
        assert cliffless.softmax(z, out=z).sum() == pytest.approx(1)


@pytest.mark.parametrize("multiply", [cliffless.matmul, ops.matmul])
def test_lazy_views_are_honoured(multiply):
    z = random(3, 4, dtype=torch.complex64)
    torch.testing.assert_close(multiply(z, z.mH), z @ z.mH)
    torch.testing.assert_close(multiply(z.conj(), z.mT, conj_a=True), z @ z.mT)
    torch.testing.assert_close(multiply(z.conj().imag, z.real.T), -z.imag @ z.real.T)
    out = torch.empty(3, 3, dtype=z.dtype).conj()
    torch.testing.assert_close(cliffless.matmul(z, z.mT, out=out), z @ z.mT)


@pytest.mark.parametrize("grad", [False, True])
def test_weights_of_every_kind(grad):
    x, w = random(2, 3, 64, grad=grad), random(20, 64)
    blocks = cliffless.quantize(w, "q4_0")
    values = cliffless.dequantize(blocks)
    assert isinstance(blocks.data, torch.Tensor)
    assert (values - w).abs().max() < 0.5
    mapped = cliffless.QuantizedMatrix(blocks.data.numpy().tobytes(), "q4_0", w.shape)
    half = values.numpy().astype(ml_dtypes.bfloat16)
    half.flags.writeable = False
    for weights, dense in [
        (blocks, values),
        (mapped, values),
        (cliffless.pack(blocks), values),
        (cliffless.pack(w), w),
        (half, values.bfloat16().float()),
        (cliffless.pack(values.bfloat16()), values.bfloat16().float()),
    ]:
        with warnings.catch_warnings(action="error"):
            y = cliffless.linear(x, weights, np.ones(20, np.float32))
        torch.testing.assert_close(y, x @ dense.T + 1)
        if grad:
            torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0][0, 0], dense.sum(0))


def test_bad_tensors_are_refused():
    x, meta = random(2, 2), torch.empty(2, 2, device="meta")
    for error, cause, call in [
        (ValueError, "on cpu and meta", lambda: cliffless.matmul(x, meta)),
        (ValueError, "on cpu and meta", lambda: cliffless.linear(x, x, meta[0])),
        (ValueError, "on meta", lambda: cliffless.softmax(x, out=meta)),
        (ValueError, "on meta", lambda: cliffless.pack(meta)),
        (TypeError, "sparse", lambda: cliffless.matmul(x, x.to_sparse())),
        (TypeError, "int64", lambda: cliffless.softmax(x.long())),
        (ValueError, "do not fit", lambda: cliffless.matmul(x, random(3, 3, grad=True))),
        (ValueError, "do not fit", lambda: cliffless.matmul(meta, meta[:1])),
        (ValueError, "share memory", lambda: cliffless.softmax(x, out=random(1).expand(2, 2))),
        (
            ValueError,
            "packed as 'cuda'",
            lambda: ops.linear_blocks(x, x.byte(), "f32", 2, 2, "cuda"),
        ),
    ]:
        with pytest.raises(error, match=cause):
            call()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="reverse mode"):
        cliffless.softmax(forward_ad.make_dual(x, x))
    packed = cliffless.pack(x)
    with pytest.raises(ValueError, match="one row of"):
        ops.linear_blocks(x, torch.from_numpy(packed._data), "f32", 200, 2, packed._layout)


SHAPES = [
    ((3, 4), (4, 2)),
    ((4,), (4,)),
    ((2, 3, 4), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4, 2)),
    ((2, 1, 2, 3), (3, 3, 1)),
]


@pytest.mark.parametrize("shapes", SHAPES)
def test_matmul_has_gradients(shapes):
    a, b = (random(*shape, dtype=torch.float64, grad=True) for shape in shapes)
    assert gradcheck(lambda a, b: cliffless.matmul(a, b, alpha=-2), (a, b))
    assert gradgradcheck(cliffless.matmul, (a, b), fast_mode=True)


def test_complex_and_mixed_products_have_gradients():
    types, flags = (torch.complex128, torch.float64), (False, True)
    for left, right, conj_a, conj_b in itertools.product(types, types, flags, flags):
        operands = random(2, 3, dtype=left, grad=True), random(2, 3, 2, dtype=right, grad=True)
        options = {"alpha": 1 + 2j, "conj_a": conj_a, "conj_b": conj_b}
        assert gradcheck(
            lambda a, b, o=options: cliffless.matmul(a.conj(), b, **o), operands, fast_mode=True
        )
    a, c = (
        random(2, 2, dtype=torch.float64, grad=True),
        random(2, 2, dtype=torch.float64, grad=True),
    )
    assert gradcheck(lambda a, c: cliffless.matmul(a, a, out=c * 1, beta=3), (a, c))


def test_linear_softmax_and_convert_have_gradients():
    for shape in ((2, 3, 4), (4,)):
        operands = tuple(random(*s, dtype=torch.float64, grad=True) for s in (shape, (5, 4), (5,)))
        assert gradcheck(cliffless.linear, operands)
        assert gradgradcheck(cliffless.linear, operands[:2], fast_mode=True)
    x = random(3, 4, dtype=torch.float64, grad=True)
    mask = torch.tensor([[0], [-torch.inf], [0]])
    for function in (cliffless.softmax, cliffless.log_softmax):
        assert gradcheck(lambda x, f=function: f(x, 0), (x,))
        assert gradgradcheck(function, (x,))
        assert gradcheck(lambda x, f=function: f(x + mask, zero_masked_rows=True), (x,))
    half = random(3, 4, dtype=torch.bfloat16, grad=True)
    y = cliffless.linear(cliffless.softmax(half, out_dtype="f32"), cliffless.convert(half, "f16"))
    (ours,) = torch.autograd.grad(y.sum(), half)
    (theirs,) = torch.autograd.grad((half.float().softmax(-1) @ half.float().T).sum(), half)
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.02)


def test_softmax_and_convert_do_not_keep_their_input_for_the_gradient():
    x, kept = random(3, 4, grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.data_ptr()), id):
        results = cliffless.softmax(x), cliffless.log_softmax(x), cliffless.convert(x, "f16")
    assert kept == [y.data_ptr() for y in results[:2]]


def samples():
    x, w, z = (
        random(2, 3, 32, grad=True),
        random(5, 32, grad=True),
        random(2, 2, dtype=torch.complex64, grad=True),
    )
    blocks = cliffless.quantize(w, "q8_0")
    packed = cliffless.pack(blocks)
    panels = torch.from_numpy(packed._data), "q8_0", 5, 32, packed._layout
    return {
        "matmul": (x, random(32, 4, dtype=torch.bfloat16, grad=True)),
        "matmul complex": (z, z.detach().mT, z.detach(), None, 2j, 0.5, True),
        "linear": (x, w, random(5, grad=True)),
        "linear_blocks": (x, blocks.data, "q8_0", 5, 32, ""),
        "linear_blocks packed": (x, *panels, random(5, grad=True), torch.float16),
        "convert": (x, torch.bfloat16),
        "softmax": (x, 1),
        "log_softmax": (x, -1, torch.float64, True),
        "quantize": (w.detach(), "q4_1"),
        "dequantize": (*panels, torch.float16),
    }


@pytest.mark.parametrize("name", samples())
def test_opcheck(name):
    torch.library.opcheck(getattr(ops, name.split()[0]).default, samples()[name])


def test_compiles_as_one_graph():
    w, x = random(64, 64, grad=True), random(3, 64)
    packed, blocks = cliffless.pack(w), cliffless.quantize(w.detach().numpy(), "q8_0")

    def layers(x):
        x = cliffless.linear(cliffless.softmax(cliffless.matmul(x, w.T)), packed)
        x = cliffless.linear(cliffless.convert(x, "bf16"), blocks, out_dtype=torch.float32)
        x = cliffless.linear(x, cliffless.dequantize(cliffless.quantize(w, "q8_0")))
        return cliffless.log_softmax(x, out=torch.empty_like(x))

    compiled = torch.compile(layers, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (x, x[:2]):
        results = [(y, torch.autograd.grad(y[0, 0], w)) for y in (compiled(rows), layers(rows))]
        torch.testing.assert_close(*results)


def test_compiles_with_inductor_and_no_other_import(python):
    done = python("""
import torch
a = torch.randn(8, 8)
f = torch.compile(lambda a: cliffless.softmax(cliffless.matmul(a, a.T)), fullgraph=True)
torch.testing.assert_close(f(a), (a @ a.T).softmax(-1))
""")
    assert done.returncode == 0, done.stderr


def test_runs_on_pytorchs_threads_but_not_after_a_fork(python):
    done = python(
        """
import torch
names = lambda: {t: open(f"/proc/self/task/{t}/comm").read() for t in os.listdir("/proc/self/task")}
torch.set_num_threads(3)
a = torch.ones(400, 400) + 0
before = names()
assert (cliffless.matmul(a, a) == 400).all() and (cliffless.matmul(a, a, threads=2) == 400).all()
assert names() == before and "cliffless\\n" not in before.values(), (before, names())
if (child := os.fork()) == 0:
    os._exit(int(cliffless.matmul(a, a)[7, 7].item()) - 400)
assert os.waitpid(child, 0)[1] == 0
torch.set_num_threads(1)
cliffless.matmul(a, a)
""",
        CLIFFLESS_VERBOSE="1",
    )
    assert done.returncode == 0, done.stderr
    counts = re.findall(r"threads=(\d+)", done.stderr)
    assert (counts[0], counts[1], counts[-1]) == ("3", "2", "1")
