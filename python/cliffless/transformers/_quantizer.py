"""Quantizing in from_pretrained, and blocks in save_pretrained.

While a model is being loaded, a quantized parameter is its blocks, as uint8. They are packed at
the end.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.core_model_loading import ConversionOps
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._operations import Accuracy, quantize
from .._quantized import QuantizedMatrix
from ..torch import _formats
from ..torch._accelerate import check_accuracy, finish, pack_sites, restore
from ..torch._files import blocks_shape, stored_state
from ..torch._report import Report
from ..torch._sites import Site, choose, sites_of

VERSION = 1


@register_quantization_config("cliffless")
class QuantizationConfig(QuantizationConfigMixin):
    """Makes from_pretrained() quantize each matrix as it reads it.

    Args:
        weights, skip, embeddings: as for cliffless.torch.accelerate().
        accuracy: "strict" uses the activations as they are. "relaxed" may round them to 8 bits, as
            llama.cpp does, and is faster.
        formats, version: save_pretrained() notes the quantized parameters in these. Leave them out.

    >>> config = cliffless.transformers.QuantizationConfig("q8_0")
    >>> model = AutoModelForCausalLM.from_pretrained("checkpoint", quantization_config=config)
    >>> model.lm_head.packed.format
    'q8_0'
    """

    __module__ = "cliffless.transformers"

    def __init__(
        self,
        weights: _formats.Weights = "q8_0",
        accuracy: Accuracy = "strict",
        skip: str | Sequence[str] = (),
        *,
        embeddings: bool = True,
        formats: dict[str, str] | None = None,
        version: int = VERSION,
        **others: Any,
    ) -> None:
        if version != VERSION:
            raise ValueError(f"this model has format version {version}; upgrade cliffless")
        if unknown := set(others) - {"quant_method"}:
            raise TypeError(f"QuantizationConfig has no argument {unknown.pop()!r}")
        # config.json sorts a dict's keys, so patterns are stored as a list.
        self.weights = list(
            map(
                list,
                _formats.checked(dict(weights) if isinstance(weights, list) else weights).items(),
            )
        )
        check_accuracy(accuracy)
        self.quant_method, self.version, self.accuracy = "cliffless", version, accuracy
        self.skip = [skip] if isinstance(skip, str) else list(skip)
        self.embeddings, self.formats = embeddings, formats or {}


class _Quantize(ConversionOps):
    def __init__(self, sites: dict[str, tuple[Site, str]]) -> None:
        self._sites = sites

    def convert(self, input_dict: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        tensors = {k: v[0] if isinstance(v, list) else v for k, v in input_dict.items()}
        for path in tensors.keys() & self._sites.keys():
            site, format = self._sites[path]
            tensors[path] = quantize(
                tensors[path].mT if site.is_transposed else tensors[path], format
            ).data
        return tensors


@register_quantizer("cliffless")
class Quantizer(HfQuantizer):
    is_compileable = True
    #: With an adapter.
    is_trainable = True

    def __init__(self, quantization_config: QuantizationConfig, **options: Any) -> None:
        super().__init__(quantization_config, **options)
        #: While loading: those that come as blocks, and the parameters that those replace.
        self._sites: dict[str, tuple[Site, str]] = {}
        self._originals: dict[Site, Tensor] = {}
        self._rows: dict[Site, tuple[int, ...]] = {}

    def validate_environment(self, *_: Any, device_map: Any = None, **_options: Any) -> None:
        places = (
            set(map(str, device_map.values()))
            if isinstance(device_map, dict)
            else {str(device_map or "cpu")}
        )
        if places - {"cpu", "auto"}:
            raise ValueError(
                f"cliffless loads a model on the CPU, not on {device_map}; move it afterwards"
            )

    def update_device_map(self, device_map: Any) -> None:
        return None

    def _choose(self, model: Any, report: Report, device: str) -> dict[Site, str | None]:
        config = self.quantization_config
        return choose(
            model, dict(config.weights), config.skip, config.embeddings, report, (device,)
        )

    def _process_model_before_weight_loading(self, model: Any, **_options: Any) -> None:
        # Transformers ties them only after loading.
        for target, source in model.all_tied_weights_keys.items():
            module, _, key = target.rpartition(".")
            setattr(model.get_submodule(module), key, model.get_parameter_or_buffer(source))
        self._originals = {site: site.parameter for site in sites_of(model)}
        self._rows = {site: site.rows_shape for site in self._originals}
        formats: dict[Site, Any]
        if self.pre_quantized:
            # A checkpoint may be of the model with another head, or with none.
            prefix = f"{model.base_model_prefix}."
            stored = {
                k.removeprefix(prefix): v for k, v in self.quantization_config.formats.items()
            }
            formats = {site: stored.get(site.path.removeprefix(prefix)) for site in self._originals}
        else:
            formats = self._choose(model, Report(), "meta")
        # A layer that is tied to a dense table is loaded dense.
        dense = {id(weight) for site, weight in self._originals.items() if not formats.get(site)}
        self._sites = {
            site.path: (site, format)
            for site, format in formats.items()
            if format and id(site.parameter) not in dense
        }
        for site, format in self._sites.values() if self.pre_quantized else ():
            blocks = torch.empty(blocks_shape(site, format), dtype=torch.uint8, device="meta")
            site.module._parameters[site.key] = nn.Parameter(blocks, requires_grad=False)

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        return not self.pre_quantized and param_name in self._sites

    def get_quantize_ops(self) -> ConversionOps:
        return _Quantize(self._sites)

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        blocks, formats = {}, {}
        stand_ins: dict[int, Tensor] = {}
        for site, format in self._sites.values():
            if (loaded := site.parameter).dtype is torch.uint8:
                blocks[site.path] = QuantizedMatrix(loaded.data, format, self._rows[site])
                original = self._originals[site]
                stand_in = nn.Parameter(torch.empty_like(original, device="meta"))
                site.module._parameters[site.key] = stand_ins.setdefault(
                    loaded.data_ptr(), stand_in
                )
                formats[site] = format
        self._sites, self._originals, self._rows = {}, {}, {}
        report = Report()
        others = self._choose(model, report, "cpu")
        for site in formats:
            report.left_alone.pop(site.name, None)
        sources = {path: functools.partial(blocks.pop, path) for path in blocks}
        accuracy = self.quantization_config.accuracy
        pack_sites(model, formats | others, accuracy, report, sources)
        finish(model, accuracy, report)
        return model

    def is_serializable(self) -> bool:
        return True

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Any], dict[str, str]]:
        tensors, formats, aliases = stored_state(model)
        quantized = {
            key: format
            for key, format in formats.items()
            if tensors[aliases.get(key, key)].dtype is torch.uint8
        }
        self.quantization_config.formats = quantized
        model.config.quantization_config = self.quantization_config
        # Blocks keep the model's own names and shapes, and not those of an older checkpoint.
        model._weight_conversions = []
        # Transformers drops the names of tied weights by its own rules.
        return tensors | {key: tensors[first] for key, first in aliases.items()}, {}

    def update_weight_conversions(self, weight_conversions: list[Any], model: Any) -> list[Any]:
        return [] if self.pre_quantized else weight_conversions

    def _dequantize(self, model: Any, dtype: Any = None) -> Any:
        return nn.Module.to(restore(model), dtype)
