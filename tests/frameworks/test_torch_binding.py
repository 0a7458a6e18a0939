"""PyTorch's OpenMP runtime binds the main thread as it loads."""

from affinity import CORES, needs_two_cores, placement


@needs_two_cores
def test_workers_are_not_bound_with_the_main_thread(python):
    found = placement(python, "import torch", CORES[:2], OMP_PROC_BIND="true")
    assert found == [2, CORES[:1], CORES[:2]]
