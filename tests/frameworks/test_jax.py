import functools
import itertools
import pickle
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cliffless
import cliffless.jax as ours

rng = np.random.default_rng(0)


def random(*shape, dtype=np.float32):
    values = rng.integers(-3, 4, shape) + (
        1j * rng.integers(-3, 4, shape) if np.dtype(dtype).kind == "c" else 0
    )
    return jnp.asarray(values.astype(dtype))


def assert_same(actual, expected, tolerance=0.0):
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(x, jax.Array)
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(
            np.asarray(x, complex), np.asarray(y, complex), tolerance, tolerance
        )


def with_gradients(function, *operands):
    def both(*operands):
        y, backward = jax.vjp(function, *operands)
        weights = jnp.arange(y.size).reshape(y.shape) % 3 + (1j if jnp.iscomplexobj(y) else 0)
        return y, backward(weights.astype(y.dtype))

    return jax.jit(both)(*operands)


def dense(x, w, bias):
    return x @ w.T + bias


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_arrays_in_and_out(dtype):
    a, w, bias = random(2, 3, 8, dtype=dtype), random(5, 8, dtype=dtype), random(5, dtype=dtype)
    assert_same(cliffless.matmul(a, w.T), a @ w.T)
    assert_same(
        ours.matmul(np.asarray(a), np.asarray(w.T), out_dtype="f32"), (a @ w.T).astype("float32")
    )
    assert_same(with_gradients(cliffless.linear, a, w, bias), with_gradients(dense, a, w, bias))
    assert_same(
        jax.jit(lambda a: ours.convert(a * 200, "f8_e4m3fn", saturate=True))(a),
        (a * 200).clip(-448, 448).astype(jnp.float8_e4m3fn),
    )
    out = np.zeros((2, 3, 5), np.float32)
    assert cliffless.matmul(a, w.T, out=out) is out


SHAPES = [
    ((4,), (4,)),
    ((2, 3, 4), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4, 2)),
    ((2, 1, 2, 3), (3, 3, 1)),
    ((3, 0), (0, 2)),
]


@pytest.mark.parametrize("shapes", SHAPES)
def test_matmul_and_its_gradients(shapes):
    a, b = (random(*shape) for shape in shapes)
    assert_same(with_gradients(ours.matmul, a, b), with_gradients(jnp.matmul, a, b))


def test_complex_products_and_second_derivatives():
    for left, right in [
        ("complex64", "complex64"),
        ("float32", "complex64"),
        ("complex64", "float32"),
    ]:
        operands = random(2, 3, dtype=left), random(2, 3, 4, dtype=right)
        product = functools.partial(ours.matmul, alpha=1 + 2j, conj_b=True)
        expected = with_gradients(lambda a, b: (1 + 2j) * (a @ b.conj()), *operands)
        assert_same(with_gradients(product, *operands), expected)

    def slope(matmul):
        return jax.grad(lambda a, b: (matmul(a, b) ** 2).sum(), (0, 1))

    a, b = random(2, 3), random(3, 4)
    assert_same(
        *(
            with_gradients(lambda a, b, f=f: jnp.matmul(*slope(f)(a, b)), a, b)
            for f in (ours.matmul, jnp.matmul)
        )
    )


@pytest.mark.parametrize(
    "axes", [a for a in itertools.product([None, 0], [None, 1], [None, 0]) if a != (None,) * 3]
)
def test_vmap_over_any_operands(axes):
    def operand(axis, *shape):
        return random(*shape) if axis is None else jnp.moveaxis(random(2, 3, *shape), 1, axis + 1)

    operands = operand(axes[0], 5, 8), operand(axes[1], 4, 8), operand(axes[2], 4)
    outer = [None if axis is None else 0 for axis in axes]
    functions = dense, ours.linear, lambda x, w, bias: ours.matmul(x, w.T) + bias
    expected, *results = (
        with_gradients(jax.vmap(jax.vmap(f, axes), outer), *operands) for f in functions
    )
    assert_same(results, [expected] * 2)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(name):
    x, function, reference = random(3, 4, 5), getattr(ours, name), getattr(jax.nn, name)
    for axis in (0, -1):
        results = (
            with_gradients(jax.vmap(functools.partial(f, axis=axis), 1), x)
            for f in (function, reference)
        )
        assert_same(*results, 1e-5)
    y, (slope,) = with_gradients(
        lambda x: function(x, zero_masked_rows=True), x.at[0].set(-jnp.inf)
    )
    assert not y[0].any()
    assert not slope[0].any()
    assert slope[1].any()


def test_quantized_and_packed_weights():
    x, bias = random(3, 64), random(20)
    blocks = jax.jit(ours.quantize, static_argnums=1)(random(20, 64), "q8_0")
    values = jax.jit(ours.dequantize)(blocks)
    on_host = cliffless.QuantizedMatrix(np.asarray(blocks.data), "q8_0", blocks.shape)
    np.testing.assert_array_equal(values, cliffless.dequantize(on_host))
    expected = with_gradients(lambda x, bias: dense(x, values, bias), x, bias)
    for w in (
        blocks,
        on_host,
        cliffless.pack(blocks),
        cliffless.pack(values),
        jax.device_put(cliffless.pack(blocks)),
    ):
        assert_same(
            with_gradients(lambda x, bias, w=w: ours.linear(x, w, bias), x, bias), expected, 1e-4
        )
        for y in (
            ours.linear(x, w, bias),
            jax.jit(jax.vmap(ours.linear, (0, None, None)))(x, pickle.loads(pickle.dumps(w)), bias),
        ):
            assert_same(y, expected[0], 1e-4)
    experts = ours.quantize(random(2, 5, 64), "q4_0")
    assert_same(jax.vmap(ours.linear, (None, 0))(x, experts), x @ ours.dequantize(experts).mT, 1e-4)


def test_errors():
    x = random(2, 32)
    for error, cause, call in [
        (ValueError, "do not fit", lambda: jax.jit(ours.matmul)(x, x)),
        (ValueError, "needs a bias", lambda: ours.linear(x, x, x[0])),
        (TypeError, "int32", lambda: ours.softmax(x.astype(int))),
        (ValueError, "axis", lambda: ours.softmax(x, 2)),
        (ValueError, "cannot change", lambda: ours.convert(x, "f16", inplace=True)),
        (ValueError, "cannot change", lambda: ours.softmax(x, out=x)),
        (
            Exception,
            "has a NaN",
            lambda: ours.quantize(x * jnp.nan, "q4_0").data.block_until_ready(),
        ),
        (Exception, "nonsense", lambda: ours.softmax(x, plan="nonsense").block_until_ready()),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_the_cuda_handler_takes_xlas_stream_and_device(python, build, tmp_path):
    here, library = Path(__file__).parent, tmp_path / "frame.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run(["c++", *flags, here / "xla_frame.cpp", "-o", library], check=True)
    code = f"""
import sys
sys.path.append({str(here.parent / "python")!r})
from cuda_arrays import *
x, y = np.ones(4, np.float32), np.zeros(4, np.float16)
handler = pointer_in(cliffless._core.xla_handler(True), None)
pointers = map(ctypes.c_void_p, (handler, current.ptr, x.ctypes.data, y.ctypes.data))
assert ctypes.CDLL({str(library)!r}).convert_four(*pointers) == 0
wait(None)
assert not y.any()
wait(current.ptr)
assert (y == 1).all()
"""
    emulated = {
        "LD_LIBRARY_PATH": str(build / "emulation/driver"),
        "CLIFFLESS_CUDA_PATH": str(build / "emulation/nvrtc"),
    }
    done = python(code, **emulated)
    assert done.returncode == 0, done.stderr
