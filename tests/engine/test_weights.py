import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.convert import convert
from rca_pipeline.llm.models import model_identity, open_model
from rca_pipeline.llm.weights import choose_gguf, find_weights, weights_digest
from rca_pipeline.study.models import ModelSpec

FILES = ["m-Q4_K_M.gguf", "m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RCA_CACHE_DIR", str(tmp_path / "cache"))


def test_a_gguf_is_chosen_by_part_of_its_name():
    assert choose_gguf(ModelSpec(hf="a/b", file="q8_0"), FILES) == FILES[1:]
    assert choose_gguf(ModelSpec(hf="a/b"), FILES[:1]) == FILES[:1]
    for file in (None, "Q5"):
        with pytest.raises(UserError, match=r"Set file to one of: m-Q4_K_M\.gguf, m-Q8_0-00001"):
            choose_gguf(ModelSpec(hf="a/b", file=file), FILES)


def _mirror(folder, monkeypatch, files):
    """Serves files by name and no snapshots. Returns the names asked for, as they come."""
    fetched = []

    def download(repository, name, revision):
        fetched.append(name)
        (folder / name).write_text(files[name])
        return str(folder / name)

    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: ["README.md", *files])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    return fetched


@pytest.mark.slow
@pytest.mark.parametrize(("file", "shards"), [("Q4_K_M", FILES[:1]), ("Q8_0", FILES[1:])])
def test_a_gguf_from_the_hub_is_fetched_once(tmp_path, monkeypatch, file, shards):
    fetched = _mirror(tmp_path, monkeypatch, dict.fromkeys(FILES, ""))
    spec = ModelSpec(hf="a/b", file=file)
    assert find_weights(spec) == find_weights(spec) == tmp_path / shards[0]
    assert fetched == shards


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "problem"),
    [({}, "no config"), ({"config.json": '{"model_type": "qwen3"}'}, "qwen3")],
)
def test_weights_that_cannot_be_converted_are_not_fetched(tmp_path, monkeypatch, config, problem):
    fetched = _mirror(tmp_path, monkeypatch, {"model.safetensors": "", **config})
    with pytest.raises(UserError, match=rf"{problem}.*GGUF"):
        find_weights(ModelSpec(hf="a/b"))
    assert fetched == list(config)


def test_the_digest_covers_every_shard_and_not_the_name(tmp_path):
    for name in FILES:
        (tmp_path / name).write_bytes(b"weights")
    (tmp_path / "copy.gguf").write_bytes(b"weights")
    assert weights_digest(tmp_path / "copy.gguf") == weights_digest(tmp_path / FILES[0])
    before = weights_digest(tmp_path / FILES[1])
    (tmp_path / FILES[2]).write_bytes(b"other weights")
    assert weights_digest(tmp_path / FILES[1]) != before


@pytest.mark.parametrize(("content", "problem"), [(None, "no such"), (b"<html>", "cannot load")])
def test_a_file_that_is_no_model_is_named(tmp_path, content, problem):
    file = tmp_path / "model.gguf"
    if content:
        file.write_bytes(content)
    with pytest.raises(UserError, match=rf"model\.gguf: .*{problem}"):
        open_model(ModelSpec(gguf=file), tmp_path).backend.describe()


def test_another_architecture_is_refused_with_a_way_out(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "qwen3"}')
    with pytest.raises(UserError, match=r"qwen3.*GGUF"):
        convert(tmp_path, tmp_path / "out.gguf", "f16")


def _converted(folder, weights, precision, width, **settings):
    config = {
        **dict.fromkeys(("num_hidden_layers", "num_attention_heads", "vocab_size"), 1),
        **dict.fromkeys(("hidden_size", "intermediate_size", "max_position_embeddings"), width),
        "model_type": "llama",
        "rms_norm_eps": 1e-5,
    }
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"vocab": {"a": 0}, "merges": ["a a"]},
        "added_tokens": [],
    }
    (folder / "config.json").write_text(json.dumps(config | settings))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file(weights, folder / "model.safetensors")
    convert(folder, folder / "out.gguf", precision)
    return gguf.GGUFReader(folder / "out.gguf").tensors


def test_four_bit_weights_keep_their_embeddings_at_eight(tmp_path):
    weights = {
        "model.embed_tokens.weight": np.ones((1, 32), np.float32),
        "model.layers.0.mlp.up_proj.weight": np.ones((32, 32), np.float32),
    }
    kinds = {one.name: one.tensor_type.name for one in _converted(tmp_path, weights, "q4_0", 32)}
    assert kinds == {"token_embd.weight": "Q8_0", "blk.0.ffn_up.weight": "Q4_0"}


@pytest.mark.parametrize("precision", ["q8_0", "bf16"])
def test_llama3_gets_paired_rows_and_stretched_slow_rotations(tmp_path, precision):
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    scaling["original_max_position_embeddings"] = 100
    rows = np.arange(4, dtype=np.float32).repeat(4).reshape(4, 4)
    weights = {"model.layers.0.self_attn.q_proj.weight": rows}
    written = _converted(tmp_path, weights, precision, 4, rope_scaling=scaling)
    tensors = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in written}
    assert tensors["blk.0.attn_q.weight"][:, 0].tolist() == [0, 2, 1, 3]
    assert tensors["rope_freqs.weight"].tolist() == [1, 8]


def test_a_split_model_is_found_through_links_as_the_hub_lays_them(tmp_path, write_study):
    (snapshot := tmp_path / "snapshot").mkdir()
    for number, name in enumerate(FILES[1:]):
        (tmp_path / f"blob{number}").write_bytes(b"weights")
        (snapshot / name).symlink_to(f"../blob{number}")
    for link in ("mine.gguf", FILES[1]):
        (tmp_path / link).symlink_to(snapshot / FILES[1])
    for typed in (f"snapshot/{FILES[1]}", "mine.gguf", FILES[1]):
        datasets = {"a": {"format": "nezha", "path": "."}}
        spec = write_study(datasets=datasets, models={"m": {"gguf": typed}}).models["m"]
        assert find_weights(spec) == snapshot / FILES[1]
    before = model_identity(spec)
    (tmp_path / "blob1").write_bytes(b"other weights")
    assert model_identity(spec) != before
