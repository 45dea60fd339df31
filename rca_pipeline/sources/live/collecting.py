"""Bringing a study's live datasets up to date. Nothing else in a study asks a server."""

from collections.abc import Iterable, Iterator

from filelock import FileLock, Timeout

from rca_pipeline.core.files import private_folder
from rca_pipeline.core.messages import UserError
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.running import WatchSpec
from rca_pipeline.study.study import Study


def collect(study: Study, datasets: Iterable[str], *, hurried: bool = False) -> list[str]:
    """Lists new alerts as incidents, and takes the snapshots that are missing. It returns what
    went wrong. In a hurry, as a sensor is, it begins nothing new after a few seconds."""
    return [
        f"{name}: {problem}"
        for name in dict.fromkeys(datasets)
        if study.datasets[name].format == "live"
        for problem in _collect(study.datasets[name], study.watch, hurried)
    ]


def _collect(spec: DatasetSpec, watch: WatchSpec, hurried: bool) -> Iterator[str]:
    from rca_pipeline.sources.live.collector import Collector
    from rca_pipeline.sources.live.source import LiveSource

    try:
        source = LiveSource(spec)
        private_folder(source.snapshots)
        with FileLock(source.snapshots / ".lock", timeout=0 if hurried else -1):
            yield from Collector(source, watch, hurried=hurried).run()
    except Timeout:
        return  # Another process is doing the same work.
    except (UserError, OSError) as error:
        yield str(error)
