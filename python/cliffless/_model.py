import os
from collections.abc import Iterator, Mapping
from typing import Any

from ._core import ModelFiles
from ._reordered import ReorderedMatrix


def _bytes_of(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


class Model(Mapping[str, Any]):
    """A model's tensors by name, as read-only arrays or QuantizedMatrix on the mapped files.

    The files stay mapped while the model or any of its arrays lives. metadata has their notes.

    Args:
        path: as for load().

    >>> from safetensors.numpy import save_file
    >>> save_file({"w": np.ones((2, 3), np.float32)}, "model.safetensors", {"by": "me"})
    >>> model = cliffless.Model("model.safetensors")
    >>> list(model), model.metadata
    (['w'], {'by': 'me'})
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._files = ModelFiles(path)

    @property
    def metadata(self) -> dict[str, str]:
        return self._files.metadata()

    @property
    def layers(self) -> list[str]:
        """Quantized layers that are stored as several tensors, as in GPTQ, AWQ and fp8 checkpoints.

        model[name] gives each as one matrix. Iterating the model gives only the stored tensors.
        """
        return self._files.layers()

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        w, order = self._files.tensor(_bytes_of(name))
        return w if order is None else ReorderedMatrix(w, order)

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and self._files.contains(_bytes_of(name))
        except UnicodeEncodeError:
            return False

    def __iter__(self) -> Iterator[str]:
        return map(self._files.name, range(len(self)))

    def __len__(self) -> int:
        return self._files.count()

    def __repr__(self) -> str:
        return f"<cliffless.Model of {len(self)} tensors from {self._path!r}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Maps a model's files into memory, and returns its tensors as a Model.

    A missing file raises OSError, and a damaged one ValueError.

    Args:
        path: a GGUF or safetensors file, any shard of a model, its index, or its folder.

    >>> from safetensors.numpy import save_file
    >>> save_file({"w": np.ones((2, 3), np.float32)}, "model.safetensors")
    >>> cliffless.load("model.safetensors")["w"].shape
    (2, 3)
    """
    return Model(path)
