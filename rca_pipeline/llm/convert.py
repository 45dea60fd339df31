"""Converting a safetensors model with Llama's tensors and a byte-level BPE tokenizer to GGUF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors import deserialize

from rca_pipeline.llm.backend import ModelSetupError

Weights = NDArray[np.float32]
_PRE_TOKENIZERS = {
    ("Digits", "ByteLevel"): "smollm",
    ("Split", "ByteLevel"): "llama-bpe",
    ("ByteLevel",): "gpt-2",
}


def read_config(folder: Path) -> dict[str, Any]:
    config = _read_json(folder / "config.json")
    if (architecture := config.get("model_type")) not in ("llama", "smollm3"):
        raise unconvertible(folder, f"its architecture is {architecture}, not llama or smollm3")
    kind = _rope(config).get("rope_type") or _rope(config).get("type") or "default"
    if kind not in ("default", "llama3"):
        raise unconvertible(folder, f"it scales positions by the rule '{kind}'")
    return config


def convert(folder: Path, target: Path, precision: str) -> None:
    config = read_config(folder)
    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": _key_value_heads(config)}
    for name, weights in _tensors(folder):
        if name.endswith("inv_freq"):
            continue
        if count := heads.get(name.split(".")[-2]):
            weights = _interleaved(weights, count)
        kind = gguf.GGMLQuantizationType[precision.upper() if weights.ndim > 1 else "F32"]
        if kind.name == "Q4_0" and len(weights) == config["vocab_size"]:
            kind = gguf.GGMLQuantizationType.Q8_0  # Rounding here goes straight into the logits.
        if weights.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = gguf.GGMLQuantizationType.F16
        known_as = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if known_as is None:
            raise unconvertible(folder, f"its tensor {name} has no place in a Llama model")
        writer.add_tensor(known_as, gguf.quantize(weights, kind), raw_dtype=kind)
    if _rope(config).get("rope_type") == "llama3":
        writer.add_tensor("rope_freqs.weight", _llama3_rope_factors(config))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_key_value_heads(config))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(folder / "tokenizer.json")
    first = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type") for step in first.get("pretokenizers", [first]))
    if steps not in _PRE_TOKENIZERS:
        raise unconvertible(folder, "its tokenizer is not a known byte-level BPE")
    size = config["vocab_size"]
    tokens, types = [f"[PAD{index}]" for index in range(size)], [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], types[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], types[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[steps])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _tensors(folder: Path) -> Iterator[tuple[str, Weights]]:
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise unconvertible(folder, "it has no safetensors weights")
    for file in files:
        tensors = dict(deserialize(file.read_bytes()))  # type: ignore[no-untyped-call]
        for name, tensor in sorted(tensors.items()):
            if tensor["dtype"] == "BF16":  # the upper half of a float32; numpy has no such type
                flat = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
            elif tensor["dtype"] in ("F16", "F32"):
                flat = np.frombuffer(tensor["data"], "<f2" if tensor["dtype"] == "F16" else "<f4")
            else:
                raise unconvertible(folder, f"its tensor {name} is of type {tensor['dtype']}")
            yield name, flat.astype(np.float32).reshape(tensor["shape"])


def _interleaved(weights: Weights, heads: int) -> Weights:
    """Transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs."""
    halves = weights.reshape(heads, 2, -1, *weights.shape[1:])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _llama3_rope_factors(config: dict[str, Any]) -> Weights:
    """Slow rotations are stretched by `factor`, fast ones not at all, and the rest in between."""
    rope, size = _rope(config), _head_size(config)
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    fast = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / ((1 - fast) / rope["factor"] + fast), np.float32)


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    scaling = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10_000), **scaling}


def _key_value_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _read_json(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise unconvertible(file.parent, f"it has no {file.name}")
    return dict(json.loads(file.read_bytes()))


def unconvertible(source: Path | str, reason: str) -> ModelSetupError:
    remedy = "Set hf to a repository with GGUF files of this model, or gguf to such a file."
    return ModelSetupError(f"cannot be converted: {reason}", file=source, remedy=remedy)
