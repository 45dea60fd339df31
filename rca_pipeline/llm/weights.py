"""Finding a model's GGUF file: at a path, on the Hugging Face hub, or by converting it once."""

import fnmatch
import os
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import BaseModel

from rca_pipeline.core.files import digest, file_digest, replacing, stamps
from rca_pipeline.core.messages import console
from rca_pipeline.core.text import slug
from rca_pipeline.llm.backend import ModelSetupError, ModelUnusableError
from rca_pipeline.llm.cache import Cache
from rca_pipeline.store.store import waiting_for
from rca_pipeline.study.models import SHARD, ModelSpec, shards_of

_CONVERTER_VERSION = 1
_CONVERSION_INPUTS = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]


class _Note(BaseModel):
    value: str


def user_cache() -> Path:
    """Shared by all of a user's studies."""
    return Path(os.environ.get("RCA_CACHE_DIR") or user_cache_path("rca-pipeline"))


def find_weights(spec: ModelSpec) -> Path:
    """The hub is asked once; after that the same file serves, offline too."""
    if file := weights_at_hand(spec):
        return file
    if spec.gguf:
        remedy = "Correct the model's gguf path, or name a hub repository with hf."
        raise ModelSetupError("no such model file", file=spec.gguf, remedy=remedy)
    key = _hub_key(spec)
    user_cache().mkdir(parents=True, exist_ok=True)
    with waiting_for(user_cache() / f"{key}.lock", f"another run to fetch {spec.hf}"):
        if not (file := weights_at_hand(spec)):
            file = _fetch(spec, user_cache() / f"{slug(str(spec.hf))}-{key[:8]}.gguf")
            _notes().write(key, _Note(value=str(file)))
    return file


def weights_at_hand(spec: ModelSpec) -> Path | None:
    """The file, if it is there without a download."""
    note = _notes().read(_hub_key(spec), _Note) if spec.hf else None
    file = Path(note.value) if note else spec.gguf
    return file if file and file.is_file() else None


def weights_digest(file: Path) -> str:
    """Of the content, which includes the chat template. Each version of a file is read once."""
    shards = shards_of(file)
    key = digest(file, stamps(shards, file.parent), file.stat().st_ctime_ns)
    note = _notes().remember(key, _Note, lambda: _Note(value="+".join(map(file_digest, shards))))
    return note.value


def choose_gguf(spec: ModelSpec, names: list[str]) -> list[str]:
    """The shards of the one GGUF that `spec.file` picks out."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        models.setdefault(SHARD.sub("", name), []).append(name)
    wanted = (spec.file or "").casefold()
    matches = [shards for shards in models.values() if wanted in shards[0].casefold()]
    matches = [shards for shards in matches if shards[0].casefold() == wanted] or matches
    if len(matches) != 1:
        choices = ", ".join(shards[0] for shards in matches or models.values())
        remedy = f"Set file to one of: {choices}." if choices else "Remove file."
        problem = f"{len(matches)} of its GGUF files match"
        raise ModelSetupError(problem, place=f"hf: {spec.hf}", remedy=remedy)
    return matches[0]


def _notes() -> Cache:
    return Cache(user_cache() / "notes")


def _hub_key(spec: ModelSpec) -> str:
    return digest(spec.hf, spec.file, spec.revision, spec.precision, _CONVERTER_VERSION)


def _fetch(spec: ModelSpec, converted: Path) -> Path:
    from huggingface_hub import errors

    try:
        return _download(spec, converted)
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        raise ModelSetupError(
            f"the hub did not give this model ({str(error).strip().splitlines()[0]})",
            place=f"hf: {spec.hf}",
            remedy="Check the name and revision, set HF_TOKEN if it is gated, or use gguf.",
        ) from None
    except ModelUnusableError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors unwrapped.
        raise ModelUnusableError(
            f"hf: {spec.hf}: could not be fetched ({type(error).__name__}: {error}). "
            "Check the network and the disk, or name a local file with gguf."
        ) from error


def _download(spec: ModelSpec, converted: Path) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    from rca_pipeline.llm.convert import convert, read_config, unconvertible

    def download(*names: str) -> Path:
        """By file, since a snapshot is listed by commit, which some mirrors of the hub refuse."""
        files = [hf_hub_download(str(spec.hf), name, revision=spec.revision) for name in names]
        return Path(files[0])

    names = list_repo_files(str(spec.hf), revision=spec.revision)
    ggufs = [name for name in names if name.endswith(".gguf")]
    if ggufs or spec.file:
        return download(*choose_gguf(spec, ggufs))
    if "config.json" not in names:
        raise unconvertible(f"hf: {spec.hf}", "it has no config.json")
    folder = download("config.json").parent
    read_config(folder)  # Refuse what cannot be converted before the big download.
    download(*(name for wanted in _CONVERSION_INPUTS for name in fnmatch.filter(names, wanted)))
    console.print(f"Converting {spec.hf} to GGUF ({spec.precision}), once.")
    with replacing(converted) as aside:
        convert(folder, aside, spec.precision)
    return converted
