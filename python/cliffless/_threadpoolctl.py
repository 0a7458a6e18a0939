"""Lets threadpoolctl, where it is installed, see and limit our threads."""

import contextlib

from . import _core

with contextlib.suppress(ImportError):
    from threadpoolctl import LibController, register

    class Controller(LibController):
        # What programs already limit, to keep their products from taking every core.
        user_api = "blas"
        internal_api = "cliffless"
        filename_prefixes = ("_core.",)
        check_symbols = ("cliffless_python_extension",)

        def get_num_threads(self) -> int:
            return _core.default_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _core.set_default_threads(min(num_threads, _core.MAX_THREADS))

        def get_version(self) -> str:
            return _core.__version__

    register(Controller)
