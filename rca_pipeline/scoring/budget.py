"""What an attempt costs, and how much one run may spend, in money or in tokens."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import floor, log10

from rca_pipeline.core.messages import UserError
from rca_pipeline.store.snapshot import Row
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.running import Price
from rca_pipeline.study.study import Study

COST_COLUMNS = ["status", "prompt_tokens", "completion_tokens", "seconds", "cost"]
_TYPED = re.compile(r"(\d+\.?\d*|\.\d+) *([km]?) *(tokens?)?")
_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}(?!\d))")
_SCALE = {"": 1, "k": 1e3, "m": 1e6}
_BY_TOKEN = Price(per_million_prompt_tokens=1e6, per_million_reply_tokens=1e6)


def payer(arm: Arm) -> str:
    """The name under `prices` by which its calls are paid. A ranker has none."""
    return arm.model or (arm.agent.name if arm.agent else "")


def cost_of(usage: Row, price: Price | None) -> float | None:
    """Of an attempt or a call, from `COST_COLUMNS`. None where what is priced was not recorded.

    An outside agent's own figure comes first. Reply tokens include those spent on reasoning.
    """
    if usage["cost"] is not None and price is not _BY_TOKEN:
        return float(usage["cost"])
    if price is None:
        return None
    by_token = price.per_million_prompt_tokens or price.per_million_reply_tokens
    is_recorded = usage["prompt_tokens"] + usage["completion_tokens"] or not by_token
    if not is_recorded and usage.get("status") != "no_alerts":
        return None
    return price.of(usage["prompt_tokens"], usage["completion_tokens"], usage["seconds"])


@dataclass
class Budget:
    amount: float
    prices: dict[str, Price]
    in_tokens: bool
    spent: float = 0.0

    @property
    def left(self) -> float:
        return self.amount - self.spent

    def cost(self, name: str, usage: Row) -> float | None:
        return cost_of(usage, _BY_TOKEN if self.in_tokens else self.prices.get(name))

    def shown(self, amount: float) -> str:
        return f"{amount:,.0f} tokens" if self.in_tokens else money(amount)


def money(amount: float | None) -> str:
    """Small amounts keep two digits that count."""
    if amount is None:
        return "\N{EN DASH}"
    return f"{amount:,.{max(2, 1 - floor(log10(amount or 1)))}f}"


def read_budget(study: Study, typed: float | str, models: Iterable[str]) -> Budget:
    """From an amount such as `2.50` or `500k tokens`, for a run that calls these models."""
    found = _TYPED.fullmatch(_THOUSANDS.sub("", f"{typed}").strip().casefold())
    # A bare 30m could be meant as minutes.
    if not found or not float(found[1]) or (found[2] and not found[3]):
        remedy = "Give money, such as 2.50, or tokens, such as '500k tokens'."
        raise UserError(f"'{typed}' is no amount above zero", place="budget", remedy=remedy)
    amount = float(found[1]) * _SCALE[found[2]]
    if found[3]:
        return Budget(amount, {}, in_tokens=True)
    for model in sorted(set(models) - set(study.prices)):
        remedy = "Add one, or give the budget in tokens, such as '500k tokens'."
        problem = f"a budget needs a price for '{model}'"
        raise UserError(problem, file=study.file, place="prices", remedy=remedy)
    return Budget(amount, study.prices, in_tokens=False)
