"""What the tests of installations and of the docs' examples share."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def examples(language, page):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def example(language, page="README.md"):
    return examples(language, page)[0]


def output_of_project(folder, finding, build, *settings):
    """Builds and runs the docs' C++ example, in a project that gets cliffless by `finding`."""
    (folder / "main.cpp").write_text(example("cpp", "docs/install.md"))
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(user CXX)
        {finding}
        add_executable(user main.cpp)
        target_link_libraries(user cliffless::cliffless)
    """)
    run("cmake", "-GNinja", "-S", folder, "-B", build, *settings)
    run("cmake", "--build", build)
    return run(build / "user")
