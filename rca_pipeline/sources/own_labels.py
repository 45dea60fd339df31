"""The labels that `rca label` records, in a file beside the study file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import yaml
from filelock import FileLock

from rca_pipeline.core.files import write_atomically
from rca_pipeline.core.truth import Truth
from rca_pipeline.sources.source import Episode
from rca_pipeline.study.reading import Spec, read_yaml, spelt_like
from rca_pipeline.study.study import Study


class Label(Spec):
    dataset: str
    incident: str
    location: str
    type: str | None = None


class LabelFile(Spec):
    labels: tuple[Label, ...] = ()


def label_file(study: Study) -> Path:
    return study.file.with_suffix(".labels.yaml")


def read_labels(study: Study) -> dict[tuple[str, str], Label]:
    """By dataset and incident."""
    file = label_file(study)
    labels = {}
    for label in read_yaml(file, LabelFile).labels if file.exists() else ():
        name, *_ = spelt_like(label.dataset, list(study.datasets)) or [label.dataset]
        labels[name, label.incident] = label.model_copy(update={"dataset": name})
    return labels


def record_label(study: Study, label: Label) -> None:
    """It replaces an earlier label of the same incident."""
    with FileLock(study.home / ".labels.lock"):
        labels = read_labels(study) | {(label.dataset, label.incident): label}
        rows = [kept.model_dump(exclude_none=True) for kept in labels.values()]
        text = yaml.safe_dump({"labels": rows}, sort_keys=False, allow_unicode=True)
        write_atomically(label_file(study), text)


def with_own_labels(study: Study, dataset: str, episodes: Iterable[Episode]) -> Iterator[Episode]:
    """A recorded label wins over the source's."""
    labels = read_labels(study)
    for episode in episodes:
        if label := labels.get((dataset, episode.id)):
            listed = episode.truths[0] if episode.truths else Truth(episode.id, None, None)
            kept_type = listed.fault_type if listed.location in (None, label.location) else None
            truth = replace(listed, location=label.location, fault_type=label.type or kept_type)
            episode = replace(episode, truths=(truth,))
        yield episode
