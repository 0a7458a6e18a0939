"""Transformers: models from quantized files, and a quantization config. Importing registers it."""

from ._checkpoint import from_checkpoint
from ._gguf import from_gguf
from ._quantizer import QuantizationConfig

__all__ = ["QuantizationConfig", "from_checkpoint", "from_gguf"]
