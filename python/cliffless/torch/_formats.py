"""Which format each of a model's matrices gets."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeAlias

Weights: TypeAlias = str | Mapping[str, str | None] | None

FORMATS: tuple[str, ...] = (
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q8_0",
    "q2_k",
    "q3_k",
    "q4_k",
    "q5_k",
    "q6_k",
)
FORMATS += ("iq4_nl", "iq4_xs", "mxfp4", "nvfp4", "fp8")
MIXES = ("q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m")
#: For rows that their blocks do not divide: a format with blocks of 32 that is no less exact.
_FALLBACKS = {"q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"}
_FALLBACKS |= dict.fromkeys(("q2_k", "q3_k", "iq4_xs", "nvfp4"), "iq4_nl")

#: Transformers' names for the matrices that llama.cpp's mixes treat apart.
_VALUES = ("v_proj", "value", "v", "wv")
_QKV = ("qkv_proj", "query_key_value", "c_attn", "Wqkv")
_DOWN = ("down_proj", "w2", "fc2", "dense_4h_to_h", "mlp.c_proj")


def matches(name: str, pattern: str) -> bool:
    """Whether the pattern is some of the name's dotted parts in a row. It may have wildcards."""
    return fnmatchcase(f".{name}.", f"*.{pattern}.*")


def checked(weights: Weights) -> dict[str, str | None]:
    """As patterns and their formats, in lower case."""
    patterns = weights if isinstance(weights, Mapping) else {"*": weights}
    for format in patterns.values():
        if format is not None and (
            not isinstance(format, str) or format.lower() not in FORMATS + MIXES
        ):
            raise ValueError(
                f"accelerate: weights is {format!r}; use None to keep their values, one of the "
                f"formats {', '.join(FORMATS)}, one of the mixes {', '.join(MIXES).upper()}, or a "
                "dict of these by the layers' names"
            )
    return {pattern: format and format.lower() for pattern, format in patterns.items()}


def depth_of(name: str) -> int:
    number = re.search(r"\.(\d+)\.", f".{name}.")
    return int(number[1]) if number else -1


def _in_mix(mix: str, name: str, is_output: bool, layers: int) -> str:
    """As llama.cpp's llama-quant.cpp chooses for a model with no importance matrix."""
    usual, depth = mix[:4], depth_of(name)

    def is_among(roles: Iterable[str]) -> bool:
        return any(f".{name}".endswith(f".{role}") for role in roles)

    if is_output:
        return "q6_k"
    if mix == "q4_k_s":
        is_early = depth < 4 if is_among(_VALUES) else is_among(_DOWN) and depth < layers // 8
        return "q5_k" if is_early else usual
    if mix.endswith("_m") and is_among(_QKV):
        return "q5_k" if usual == "q4_k" else "q6_k"
    is_sensitive = not layers // 8 <= depth < 7 * layers // 8 or (depth - layers // 8) % 3 == 2
    return "q6_k" if mix.endswith("_m") and is_sensitive and is_among(_VALUES + _DOWN) else usual


def asked_for(
    patterns: dict[str, str | None], name: str, is_output: bool, layers: int
) -> str | None:
    format = next((each for pattern, each in patterns.items() if matches(name, pattern)), None)
    return _in_mix(format, name, is_output, layers) if format in MIXES else format


def fitting(format: str | None, k: int) -> str | None:
    if format is None or k % 32 != 0:
        return None
    fits = k % (64 if format == "nvfp4" else 256) == 0
    return format if fits else _FALLBACKS.get(format, format)
