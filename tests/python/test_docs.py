import os
import re
import shlex
import subprocess
import sys

import pytest
from safetensors.numpy import save_file

from checkpoints import CONFIGS, integers, named, save
from installs import ROOT, example, examples
from test_gguf import write
from test_quantized import normal, random_blocks

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# By test_install.py, frameworks/test_examples.py or llama/test_installed.py.
RUN_ELSEWHERE = {
    "README.md": ["python"],
    "c.md": ["c"],
    "install.md": ["cpp"],
    "llama-cpp.md": ["python"],
    "tutorial.md": ["python"] * 4,
    "jax.md": ["python"],
    "opencl.md": ["python", "cpp", "c"],
    "pytorch.md": ["python"],
    "transformers.md": ["python", "python"],
}


@pytest.fixture
def files(tmp_path, monkeypatch, cli):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLIFFLESS_CACHE_DIR", str(tmp_path / "cache"))
    shapes = {"blk.0.ffn_up.weight": (8, 256), "blk.0.ffn_up_exps.weight": (4, 8, 256)}
    write("model.gguf", {name: (random_blocks("q4_0", s), "q4_0") for name, s in shapes.items()})
    os.makedirs("path/to")
    save_file({"w": normal(8, 256)}, "path/to/model.safetensors")
    (tmp_path / "my_program.py").write_text("print('ran')")
    results = cli("bench", "matmul:f32:8", "--json", "--time", "0").stdout
    for name in ("old.json", "new.json"):
        (tmp_path / name).write_text(results)


def test_every_program_in_the_docs_has_a_test():
    found = {p.name: re.findall(r"```(python|cpp|c)\n", p.read_text()) for p in PAGES}
    here = {f"{name}.md": ["python"] for name in ("experts", "models", "quantized", "tuning")}
    assert {name: kinds for name, kinds in found.items() if kinds} == RUN_ELSEWHERE | here


@pytest.mark.usefixtures("files")
def test_the_example_of_quantized_weights(python):
    given = (
        "n, k = 8, 256; x = weights = np.ones((n, k), 'f4'); uint8_array = np.zeros((n, 144), 'u1')"
    )
    shapes = "print(y.shape, expert.shape, values.shape)"
    done = python("\n".join([given, example("python", "docs/quantized.md"), shapes]))
    assert done.stdout == "(8, 8) (8, 256) (8, 256)\n", done.stderr


@pytest.mark.usefixtures("files")
def test_the_example_of_a_checkpoint(python, tmp_path):
    (folder := tmp_path / "Qwen3-4B-AWQ").mkdir()
    tensors = named("model.layers.0.mlp.up_proj", integers("awq", 8, 64)[0])
    save(folder, tensors, quantization_config=CONFIGS["awq"])
    code = example("python", "docs/models.md")
    done = python(f"x = np.ones(64, 'f4')\n{code}\nprint(w.format, y.shape)")
    assert done.stdout == "int4 (8,)\n", done.stderr


def test_the_example_of_experts(python):
    given = "gates = ups = downs = np.ones((2, 8, 8), 'f4'); x, ids = ups[0, :3], [[0, 1]] * 3"
    done = python(
        "\n".join([given, example("python", "docs/experts.md"), "print(each.shape, y.shape)"])
    )
    assert done.stdout == "(3, 2, 8) (3, 8)\n", done.stderr


@pytest.mark.usefixtures("files")
def test_the_example_of_tuning(python):
    hurried = (
        "tune = cliffless.tune; cliffless.tune = lambda *a, **k: tune(*a, **k | {'budget': 0.2})"
    )
    done = python(hurried + "\n" + example("python", "docs/tuning.md"))
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[0]) >= 1


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[pytest.mark.devices] if "--device" in line else [])
        for page in PAGES
        for block in examples("sh", page)
        for line in re.findall(
            r"^(?:cliffless|scripts/run) +(\w.*?)(?: +#.*)?$", block, re.MULTILINE
        )
    ],
)
def test_a_command_in_the_docs_finishes(build, line):
    stand_ins = {"libopenblas.so": "libblas.so.3", "python": sys.executable}
    arguments = [stand_ins.get(word, word) for word in shlex.split(line)]
    arguments += ["--time", "0.001"] * (arguments[0] == "bench")
    done = subprocess.run([build / "cliffless", *arguments], capture_output=True, timeout=120)
    # A busy machine may show a cliff.
    assert done.returncode in ((0, 1) if arguments[0] == "sweep" else (0,)), done.stderr
    assert done.stdout or done.stderr


def test_the_recipes_apply():
    """scripts/test-recipes builds and runs them."""
    patches = sorted(ROOT.glob("examples/recipes/*.patch"))
    assert len(patches) == 3
    subprocess.run(["git", "apply", "--check", *patches], cwd=ROOT, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings),
        ]
