import subprocess
import sys
from pathlib import Path


def output_of(name, *arguments):
    example = Path(__file__).parents[2] / "examples" / name
    done = subprocess.run(
        [sys.executable, example, *arguments], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_torch_accelerate():
    lines = output_of("torch_accelerate.py")
    assert "211 q8_0" in lines[1]
    assert "Paris" in lines[-1]


def test_jax_matmul():
    assert [line.split()[1] for line in output_of("jax_matmul.py", "--rows", "1")] == ["M", *"111"]


def test_dask_product():
    assert output_of("dask_product.py") == ["(1024, 1536) bfloat16 equal to one call: True"]
