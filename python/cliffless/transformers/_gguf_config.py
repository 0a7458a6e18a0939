"""A Transformers config from a GGUF file's notes.

Transformers' own reader takes ten seconds over the vocabulary, and drops the scaling of rotary
embeddings, some head sizes and the experts' sizes.
"""

from typing import Any

import transformers

from .._model import Model

#: GGUF's names, and Transformers'. Mistral and Mixtral files say "llama".
ARCHITECTURES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen2moe": "qwen2_moe",
    "qwen3moe": "qwen3_moe",
    "gemma": "gemma",
    "gemma2": "gemma2",
    "gemma3": "gemma3_text",
    "phi3": "phi3",
}
#: The notes that a file must have, and then those that it may have, with their settings.
_SIZES = {
    "context_length": "max_position_embeddings",
    "block_count": "num_hidden_layers",
    "embedding_length": "hidden_size",
    "attention.head_count": "num_attention_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
}
_OPTIONAL = {
    "feed_forward_length": "intermediate_size",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
}
_TOKENS = {"bos": "bos", "eos": "eos", "padding": "pad"}


def _settings(notes: dict[str, str], names: dict[str, str]) -> dict[str, Any]:
    kinds = {key: float if key.endswith(("epsilon", "capping")) else int for key in names}
    return {name: kinds[key](notes[key]) for key, name in names.items() if key in notes}


def _rotation(file: Model, notes: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
    length = settings["max_position_embeddings"]
    rope: dict[str, Any] = {
        "rope_type": "default",
        "rope_theta": float(notes.get("rope.freq_base", 10000)),
    }
    if (rotated := int(notes.get("rope.dimension_count", settings["head_dim"]))) != settings[
        "head_dim"
    ]:
        rope["partial_rotary_factor"] = rotated / settings["head_dim"]
    original = {
        "original_max_position_embeddings": int(
            notes.get("rope.scaling.original_context_length", length)
        )
    }
    # Llama 3's scaling is stored as a factor for each frequency, as Phi's two are.
    factors = (
        ["rope_freqs"] * 2
        if "rope_freqs.weight" in file
        else ["rope_factors_short", "rope_factors_long"]
    )
    if f"{factors[0]}.weight" in file:
        short, long = (file[f"{name}.weight"].tolist() for name in factors)
        return (
            rope
            | original
            | {
                "rope_type": "longrope",
                "short_factor": short,
                "long_factor": long,
                "factor": length / original["original_max_position_embeddings"],
                "attention_factor": float(notes.get("rope.scaling.attn_factor", 1)),
            }
        )
    kind, factor = (
        notes.get("rope.scaling.type", "linear"),
        float(notes.get("rope.scaling.factor", 1)),
    )
    if kind == "none" or factor in (0, 1):
        return rope
    if kind not in ("linear", "yarn"):
        raise ValueError(
            f"from_gguf: the file's rotary embedding is scaled by {kind!r}, which is unknown"
        )
    return rope | {"rope_type": kind, "factor": factor} | (original if kind == "yarn" else {})


def config_of(file: Model) -> Any:
    metadata = file.metadata
    architecture = metadata["general.architecture"]
    notes = {key.removeprefix(f"{architecture}."): value for key, value in metadata.items()}
    if missing := [f"{architecture}.{key}" for key in _SIZES if key not in notes] + [
        x for x in ["token_embd.weight"] if x not in file
    ]:
        raise ValueError(f"from_gguf: the file has no {missing[0]}")
    settings = _settings(notes, _SIZES | _OPTIONAL)
    heads = settings["num_attention_heads"]
    settings.setdefault("num_key_value_heads", heads)
    settings.setdefault("head_dim", settings["hidden_size"] // heads)
    for theirs, own in _TOKENS.items():
        token = metadata.get(f"tokenizer.ggml.{theirs}_token_id")
        settings[f"{own}_token_id"] = None if token is None else int(token)
    settings["vocab_size"] = file["token_embd.weight"].shape[0]
    settings["tie_word_embeddings"] = "output.weight" not in file
    rope = settings["rope_parameters"] = _rotation(file, notes, settings)
    window = int(notes.get("attention.sliding_window", 0)) or None
    kind = ARCHITECTURES[architecture]

    if kind == "llama" and settings.get("num_experts"):
        kind, settings["num_local_experts"] = "mixtral", settings.pop("num_experts")
    elif kind == "llama" and "mistral" in metadata.get("general.name", "").lower():
        kind = "mistral"
    if kind in ("llama", "qwen3", "qwen3_moe"):
        settings["attention_bias"] = "blk.0.attn_q.bias" in file
    if kind.endswith("moe"):
        settings["norm_topk_prob"] = kind == "qwen3_moe"
    if kind in ("mistral", "mixtral", "phi3") or (window and kind.startswith("gemma")):
        settings["sliding_window"] = window
    if kind == "phi3":
        original = notes.get(
            "rope.scaling.original_context_length", settings["max_position_embeddings"]
        )
        settings["original_max_position_embeddings"] = int(original)
    if kind in ("gemma2", "gemma3_text"):
        # A file does not say it. Only the models of 27B have another, as llama.cpp assumes too.
        is_largest = settings["num_hidden_layers"] == (46 if kind == "gemma2" else 62)
        settings["query_pre_attn_scalar"] = (
            settings["hidden_size"] // heads if is_largest else settings["head_dim"]
        )
    if kind == "gemma3_text":
        local = {
            "rope_type": "default",
            "rope_theta": float(notes.get("rope.freq_base_swa", 10000)),
        }
        settings["rope_parameters"] = {"full_attention": rope, "sliding_attention": local}
        if window is None:
            settings["layer_types"] = ["full_attention"] * settings["num_hidden_layers"]
    return transformers.AutoConfig.for_model(kind, **settings)
