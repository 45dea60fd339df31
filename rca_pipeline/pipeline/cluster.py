"""Spreading one partition's work over a Dask cluster."""

import uuid
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TypeVar

from rca_pipeline.core.messages import UserError, track
from rca_pipeline.study.study import Study

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_SECONDS = 10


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
