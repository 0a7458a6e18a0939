import os
import re
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import cliffless

ROOT = Path(__file__).parents[2]
HEADER = (ROOT / "include" / "cliffless" / "cliffless.h").read_text()


def test_a_c99_program_uses_every_function(build, tmp_path):
    model = tmp_path / "model.safetensors"
    save_file({"w": np.float32([[1, 2]])}, model, {"key": "value"})
    done = subprocess.run(
        [build / "cliffless_c_test", model, tmp_path / "records.json"],
        env=os.environ | {"CLIFFLESS_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    version, *names = done.stdout.split()
    assert version == cliffless.__version__
    constants = HEADER[HEADER.index("CLIFFLESS_F32") : HEADER.index("cliffless_dtype;")]
    assert [name.upper() for name in names] == re.findall(r"CLIFFLESS_(\w+)", constants)
    program = (ROOT / "tests" / "c" / "api_test.c").read_text()
    assert [call for call in re.findall(r"cliffless_\w+\(", HEADER) if call not in program] == []
