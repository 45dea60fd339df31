"""Building one partition: its fingerprint, its draft and its publishing, here or on a cluster."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from rca_pipeline.core import source_code
from rca_pipeline.core.files import content_digest, digest, stamp_of
from rca_pipeline.core.messages import RunError, UserError, track
from rca_pipeline.core.text import masked
from rca_pipeline.pipeline.stage import Cell, Job, Stage
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.store import ChecksFailedError, Failure, Fingerprint, Manifest, Store
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import Study

CODE, TABLE = "its code or prompts", "the table "

_LOADED_NS = time.time_ns()

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_SECONDS = 10


def job_for(stage: Stage, study: Study, dataset: str, arm: str, limit: int | None = None) -> Job:
    study.load_plugins()
    tables = stage.reads_for(study.arms[arm]) if stage.reads_for else stage.reads
    return Job(study, Snapshot.of(study, dataset, arm, tables), dataset, arm, limit)


def fingerprint(stage: Stage, job: Job) -> Fingerprint:
    """All that a partition depends on. Tables count by their content, so a rebuild above it that
    changes nothing leaves it current."""
    own = stage.inputs(job)
    parts = dict(own) if isinstance(own, dict) else {"its settings or files": own}
    module, calls = module_digest([stage.build.__module__]), stage.calls(job)
    parts[CODE] = module, code_digest(stage.code), function_digest(job.study, calls)
    parts |= {TABLE + table.name: job.data.digests(table) for table in job.data.tables}
    return {name: digest(part) for name, part in parts.items()}


def build_partition(
    stage: Stage, study: Study, cell: Cell, limit: int | None = None, *, force: bool = False
) -> Manifest:
    """Build this partition and no other, unless it is done. `force` keeps nothing of the last."""
    store, partition = Store(study.home), cell.partition(stage)
    with store.locked(partition):
        wanted = None
        try:
            job = job_for(stage, study, cell.dataset, cell.arm, limit)
            wanted = fingerprint(stage, job)
            last = None if force else store.manifest(partition)
            is_current = last and last.fingerprint == wanted and store.is_whole(last)
            if last and is_current and stage.is_complete(job, last):
                return last
            require_unedited(code.__module__ for code in (stage.build, *stage.calls(job)))
            with store.draft(partition, stage.writes, wanted[CODE]) as draft:
                draft.may_keep = not force
                stage.build(job, draft)
                _mask_notes(draft.notes)
                return store.publish(partition, draft, wanted, store.check(partition, draft))
        except Exception as error:
            checks = error.results if isinstance(error, ChecksFailedError) else []
            failure = Failure(fingerprint=wanted, message=masked(str(error)), checks=checks)
            # On a full disk the note cannot be written either; the first error is the one to see.
            with suppress(OSError):
                store.record_failure(partition, failure)
            raise


def _mask_notes(notes: dict[str, Any]) -> None:
    """They can quote a log line, and are shown in the terminal and the UI."""
    if "error" in notes:
        notes["error"] = masked(notes["error"])
    if "warnings" in notes:
        notes["warnings"] = list(map(masked, notes["warnings"]))


def build_scratch(stages: Iterable[Stage], study: Study, cell: Cell) -> None:
    """Build these stages once, in a home that is thrown away: no fingerprints, locks or checks."""
    store = Store(study.home)
    for stage in stages:
        with store.draft(cell.partition(stage), stage.writes, "scratch") as draft:
            stage.build(job_for(stage, study, cell.dataset, cell.arm), draft)
            store.publish(cell.partition(stage), draft, {}, [])


def code_digest(names: Iterable[str | Path]) -> str:
    """One digest of the given files and folders. Relative names lie under the library."""
    paths = (source_code.LIBRARY / name for name in names)
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return _digest_of(file for file in files if "__pycache__" not in file.parts)


def module_digest(modules: Iterable[str]) -> str:
    """One digest of these modules, all that they import, and the prompts that any of them name."""
    return _digest_of(file for module in set(modules) for file in _files_run_by(module))


def function_digest(study: Study, functions: Iterable[Callable[..., Any]]) -> str:
    """One digest of all that these functions or classes run.

    What was defined in a notebook, a script or another function can change while no file does, so
    it counts as new whenever the study is loaded.
    """
    modules = {"" if "<locals>" in code.__qualname__ else code.__module__ for code in functions}
    on_disk = {
        name for name in modules if name not in ("", "__main__") and source_code.module_file(name)
    }
    return digest(module_digest(on_disk), study.loading if modules - on_disk else None)


def require_unedited(modules: Iterable[str]) -> None:
    """Refuse to store what old code computes under the digest of the new."""
    for file in (file for module in modules for file in _files_run_by(module)):
        is_ours = file.suffix == ".py" and source_code.LIBRARY in file.parents
        if is_ours and (stamp := stamp_of(file)) and _LOADED_NS < stamp.modified <= time.time_ns():
            raise RunError(f"{file} has changed since it was loaded. Start Python anew, and rerun.")


def workflow_module(study: Study, arm: Arm) -> Path:
    """The file of an arm's workflow. A user's own may lie beside the study file."""
    study.load_plugins()
    name = arm.info.entry.partition(":")[0]
    if file := source_code.module_file(name):
        return file
    remedy = "Put it beside this file, or install it."
    raise UserError(f"there is no module '{name}'", file=study.file, place="arms", remedy=remedy)


def _files_run_by(module: str) -> Iterable[Path]:
    if not module.startswith(f"{source_code.PACKAGE}."):
        return _find_files(module)
    # Walking the imports for each partition is slow, so it waits for one of the files to change.
    files, stamps = _library_files(module)
    if list(map(stamp_of, files)) != stamps:
        _library_files.cache_clear()
    return _library_files(module)[0]


@cache
def _library_files(module: str) -> tuple[list[Path], list[object]]:
    files = _find_files(module)
    return files, list(map(stamp_of, files))


def _find_files(module: str) -> list[Path]:
    files = source_code.modules_run_by([module]).values()
    return [*files, *source_code.data_named_in(files)]


def _digest_of(files: Iterable[Path]) -> str:
    return digest(sorted((file.name, content_digest(file)) for file in set(files)))


def require_cluster(study: Study) -> None:
    def refuse(problem: str, remedy: str) -> UserError:
        return UserError(problem, file=study.file, place="engine.dask", remedy=remedy)

    if not find_spec("dagster_dask"):
        raise refuse("Dask is not installed", "Install rca-pipeline[cluster].")
    from distributed import Client

    try:
        with Client(study.engine.dask, timeout=_CONNECT_SECONDS) as client:
            seen = client.run(study.file.exists)
    except (OSError, ValueError):
        problem = f"no Dask scheduler answers at {study.engine.dask}"
        raise refuse(problem, "Start it, or remove this key to run here.") from None
    if not seen:
        raise refuse("the scheduler has no workers", "Start one with `dask worker`.")
    if blind := [worker for worker, has_study in seen.items() if not has_study]:
        raise refuse(f"{blind[0]} cannot see this file", "Mount its folder there at the same path.")


def spread(
    study: Study, work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], name: str
) -> list[Result]:
    """Results in the order of `items`. Dask gives a dead worker's tasks to another."""
    from distributed import Client, as_completed, get_worker, worker_client

    try:
        get_worker()
        # Gives up this worker's slot while it waits, or one worker alone would never finish.
        connection = worker_client()
    except ValueError:
        connection = Client(study.engine.dask)
    size = study.engine.incidents_per_task
    with connection as client:
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        futures = [
            client.submit(work, batch, key=f"incidents_of_{name}-{uuid.uuid4().hex}")
            for batch in batches
        ]
        for future in track(as_completed(futures), name, len(futures)):
            future.result()
        return [result for results in client.gather(futures) for result in results]
