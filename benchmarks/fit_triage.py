"""Fit triage's weights, and test each system with a fit that leaves that system out.

    python benchmarks/fit_triage.py DATA FOLDER [--lab FOLDER] [--save]

DATA is as for `triage.py`. The simulated systems and all stores stay in FOLDER. `--save` replaces
the weights in the package with the fit on all systems.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from labelled_cases import Labelled, build_cases, write_study
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from rca_pipeline.core.truth import NO_FAULT
from rca_pipeline.workflows.triage import workflow
from rca_pipeline.workflows.triage.evidence import Clue, find_clues
from rca_pipeline.workflows.triage.workflow import Model

SURE = 0.8
FOR, AGAINST, EITHER = (0, None), (None, 0), (None, None)
CLUE_FEATURES = {
    **dict.fromkeys(("sure_record", "large", "repeated", "explains"), FOR),
    **dict.fromkeys(("brief", "outward", "side", "common", "chronic", "late"), AGAINST),
    **dict.fromkeys(("relayed", "unrelated", "astray", "misplaced"), AGAINST),
    "indirect": (None, -0.1),  # Between the two ends of a slow link, a tie goes to the callee.
}
INCIDENT_FEATURES = {
    "constant": EITHER,
    **dict.fromkeys(("sure", "large", "effect", "felt", "noticed"), FOR),
    **dict.fromkeys(("side", "load", "brief"), AGAINST),
}
_SHRINKAGE = 0.003
_FEW = 30
"""A system with this many cases counts half as much as a large one."""
_SLIPS = 0.1
"""The share of labels that are taken to be beyond any ranker, so that none of them pulls hard."""

Values = NDArray[np.float64]


class Example(NamedTuple):
    labelled: Labelled
    seen: list[Clue]
    clues: list[Clue]
    """Those of the candidates, ordered by entity and sign."""

    @property
    def system(self) -> str:
        """Scenarios of one application are one system, and so is each simulator."""
        name = self.labelled.dataset
        if name.startswith("simulated"):
            return "simulated, metrics" if "metrics" in name else "simulated, traced"
        return "petshop" if name.startswith("petshop") else name

    @property
    def is_fault(self) -> bool:
        return self.labelled.location != NO_FAULT


def example_of(labelled: Labelled) -> Example:
    seen, clues = find_clues(labelled.case)
    return Example(labelled, seen, sorted(clues, key=lambda c: (c.entity, c.view)))


def fit(examples: Sequence[Example]) -> Model:
    ranker = _fit_ranker([example for example in examples if example.is_fault and example.clues])
    return replace(ranker, incident=_fit_incident([e for e in examples if e.clues and e.seen]))


def _fit_ranker(examples: Sequence[Example]) -> Model:
    """A conditional logit, over the entities of each fault."""
    rows = [(number, clue) for number, example in enumerate(examples) for clue in example.clues]
    features = np.array(
        [[c.features.get(name, 0) for name in CLUE_FEATURES] for _, c in rows], float
    )
    signs, sign_of = _groups([(number, c.entity, c.view) for number, c in rows])
    entities, entity_of = _groups([(rows[row][0], rows[row][1].entity) for row in signs])
    firsts = [rows[row] for row in signs[entities]]
    case_of = np.array([number for number, _ in firsts])
    is_cause = np.array([examples[n].labelled.location == clue.entity for n, clue in firsts])
    is_unseen = np.bincount(case_of, is_cause) == 0
    counts = _counts(examples)

    def loss(guess: Values, slips: float) -> tuple[float, Values]:
        weights, sharpness, unseen = guess[:-2], guess[-2], guess[-1]
        logs = features @ weights
        heaviest = np.maximum.reduceat(logs, signs)
        scores = np.bincount(entity_of, np.exp(heaviest))
        odds, other = scores**sharpness, np.exp(sharpness * unseen)
        whole = np.bincount(case_of, odds) + other
        chances = (np.bincount(case_of, odds * is_cause) + other * is_unseen) / whole
        pull = counts * chances / (chances + slips)
        by_entity = pull[case_of] * (odds / whole[case_of] - is_cause)
        by_other = pull @ (other / whole - is_unseen)
        is_heaviest = logs == heaviest[sign_of]
        by_sign = (
            (by_entity / scores)[entity_of] * np.exp(heaviest) / np.bincount(sign_of, is_heaviest)
        )
        slope = sharpness * (by_sign[sign_of] * is_heaviest) @ features + 2 * _SHRINKAGE * weights
        rest = by_entity @ np.log(scores) + by_other * unseen, by_other * sharpness
        total = -counts @ np.log(chances + slips) + _SHRINKAGE * weights @ weights
        return float(total), np.append(slope, rest)

    bounds = [*CLUE_FEATURES.values(), (1, 3), EITHER]
    start = np.append(np.zeros(len(CLUE_FEATURES)), (2, 0))
    found = minimize(loss, start, (_SLIPS,), jac=True, bounds=bounds).x
    # Confidence must allow for every miss, so its two constants are fitted again with none excused.
    bounds[:-2] = [(weight, weight) for weight in found[:-2]]
    found = minimize(loss, found, (_SLIPS / 20,), jac=True, bounds=bounds).x
    *weights, sharpness, unseen = found.round(2).tolist()
    named = dict(zip(CLUE_FEATURES, weights, strict=True))
    return Model(named, sharpness, round(float(np.exp(unseen)), 2), {})


def _fit_incident(examples: Sequence[Example]) -> dict[str, float]:
    """A logistic regression. Ready-made alerts are left out: no healthy window has any."""
    examples = [e for e in examples if any(alert.size for alert in e.labelled.case.alerts)]
    rows = [
        (number, [clue.features.get(name, 0) for name in INCIDENT_FEATURES])
        for number, example in enumerate(examples)
        for clue in example.seen
    ]
    features, (firsts, case_of) = np.array([row for _, row in rows]), _groups([n for n, _ in rows])
    sides = np.array([1 if example.is_fault else -1 for example in examples])
    counts = _counts(examples)

    def loss(weights: Values) -> tuple[float, Values]:
        logs = features @ weights
        highest = np.maximum.reduceat(logs, firsts)
        is_highest, chances = logs == highest[case_of], expit(sides * highest)
        pull = -counts * sides * chances * (1 - chances) / (chances + _SLIPS / 5)
        slope = ((pull / np.bincount(case_of, is_highest))[case_of] * is_highest) @ features
        shrunk = np.append(0, weights[1:]) * _SHRINKAGE
        return float(shrunk @ weights - counts @ np.log(chances + _SLIPS / 5)), slope + 2 * shrunk

    start = np.array([{FOR: 1, AGAINST: -0.5}.get(way, 0) for way in INCIDENT_FEATURES.values()])
    found = minimize(loss, start, jac=True, bounds=INCIDENT_FEATURES.values()).x
    return dict(zip(INCIDENT_FEATURES, found.round(2).tolist(), strict=True))


def _counts(examples: Sequence[Example]) -> Values:
    """They add up to 1, with a like share for each system, and for faults and healthy windows."""
    sizes = Counter((example.is_fault, example.system) for example in examples)
    systems = Counter(is_fault for is_fault, _ in sizes)
    counts = np.array(
        [1 / (sizes[e.is_fault, e.system] + _FEW) / systems[e.is_fault] for e in examples]
    )
    return np.asarray(counts / counts.sum())


def _groups(keys: Sequence[object]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal keys starts, and the run of each key."""
    is_first = np.array([not n or key != keys[n - 1] for n, key in enumerate(keys)])
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def scores_of(model: Model, example: Example) -> list[tuple[str, float]]:
    heaviest = model.heaviest(example.clues).items()
    totals = ((entity, sum(map(model.weight, clues))) for entity, clues in heaviest)
    return sorted(totals, key=lambda pair: (-pair[1], pair[0]))


def tally(model: Model, example: Example) -> Counter[str]:
    if not example.clues:
        return Counter(["faults", "declined"] if example.is_fault else ["healthy", "quiet"])
    scores = scores_of(model, example)
    chance = model.chance_of_incident(example.seen)
    if not example.is_fault:
        return Counter(healthy=1, quiet=chance < 0.5)
    is_right = scores[0][0] == example.labelled.location
    is_sure = chance * model.shares([score for _, score in scores])[0] >= SURE
    return Counter(
        faults=1,
        right=is_right,
        declined=chance < 0.5,
        sure=is_sure,
        sure_right=is_sure and is_right,
    )


def report(examples: Sequence[Example]) -> Mapping[str, Counter[str]]:
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for system in dict.fromkeys(example.system for example in examples):
        model = fit([example for example in examples if example.system != system])
        for example in (example for example in examples if example.system == system):
            name = example.labelled.dataset
            tallies[system if name.startswith("simulated") else name].update(tally(model, example))
    tallies["all"] = sum(tallies.values(), Counter())
    print("| Left out | Faults | LA@1 | Sure and right | Faults declined | Healthy declined |")
    for name, n in tallies.items():
        healthy = f"{n['quiet']} of {n['healthy']}" if n["healthy"] else ""
        print(
            f"| {name} | {n['faults']} | {n['right'] / (n['faults'] or 1):.2f} "
            f"| {n['sure_right']} of {n['sure']} | {n['declined']} | {healthy} |"
        )
    return tallies


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lab", type=Path, action="append", default=[])
    parser.add_argument("--save", action="store_true")
    given = parser.parse_args()
    found = list(map(example_of, build_cases(write_study(given.data, given.lab, given.folder))))
    report(found)
    print(text := yaml.safe_dump(asdict(fit(found)), sort_keys=False))
    if given.save:
        file = Path(workflow.__file__).with_name("triage_weights.yaml")
        file.write_text(f"# Written by benchmarks/fit_triage.py.\n{text}")
