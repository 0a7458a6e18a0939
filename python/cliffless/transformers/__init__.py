"""Transformers: models from GGUF files, and a quantization config. Importing registers it."""

from ._gguf import from_gguf
from ._quantizer import QuantizationConfig

__all__ = ["QuantizationConfig", "from_gguf"]
