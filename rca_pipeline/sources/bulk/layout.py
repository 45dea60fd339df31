"""How the columns of a raw file become those of a table, as SQL over text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rca_pipeline.core.text import sql_text
from rca_pipeline.core.times import MICROSECONDS, TimeUnit
from rca_pipeline.sources.intake import NOT_FINITE
from rca_pipeline.store.database import REAL, TIME, Table

NOT_MEASURED = ("", "nan", "null", "none", "na", "n/a")


@dataclass(frozen=True)
class Layout:
    """Expressions see each raw column as text, or null where empty, and must not raise: a null
    in a required field sends the record to `rejects`."""

    table: Table
    columns: tuple[str, ...]
    """What the header must hold, in any order and letter case."""
    fields: Mapping[str, str]
    """An expression for each column of the table that the file can fill."""
    points: Mapping[str, str] = field(default_factory=dict)
    """For metrics: an expression for each metric's name, to one for its value as text. An
    empty or NaN value was not measured, and gives no point."""
    cause: str = "NULL"
    """An expression for a better reason of a flaw than that a field is missing."""
    named: Mapping[str, str] = field(default_factory=dict)
    """Where given, the other expressions see these, each worked out once, and no raw column."""

    def query(self, raw: str, *carried: str) -> str:
        """The table's rows from the relation `raw`, with its `carried` columns."""
        named, fields = (
            [*carried, *(f'{value} AS "{name}"' for name, value in given.items())]
            for given in (self.named, self.fields)
        )
        raw = f"(SELECT {', '.join(named)} FROM {raw})" if self.named else raw
        if not self.points:
            return f"SELECT {', '.join(fields)} FROM {raw}"
        for name, values in (("metric", self.points), ("reading", self.points.values())):
            listed = ", ".join(values)
            fields.append(
                f"unnest([{listed}]) AS {name}" if len(values) > 1 else f"{listed} AS {name}"
            )
        return (
            f"SELECT * EXCLUDE (reading), {number('reading')} AS value "
            f"FROM (SELECT {', '.join(fields)} FROM {raw}) "
            f"WHERE isfinite(value) OR lower(trim(reading)) NOT IN {NOT_MEASURED}"
        )

    def flaws(self) -> dict[str, str]:
        """Each way in which a row can break the table's contract: the reason, and its test."""
        filled = {*self.fields, *(("metric", "value") if self.points else ())}
        tests = {}
        for column in (column for column in self.table.columns if column.name in filled):
            name = column.name
            if column.required:
                tests[f"{name} is missing or unreadable"] = f'"{name}" IS NULL'
            if column.type == REAL:
                tests[f"{name} {NOT_FINITE}"] = f'NOT isfinite("{name}")'
            if column.type == TIME:
                reason = f"{name} is not between 1990 and 2100, so its unit may be wrong"
                tests[reason] = f"\"{name}\" NOT BETWEEN '1990-01-01' AND '2100-01-01'"
            if column.minimum is not None:
                tests[f"{name} is below {column.minimum}"] = f'"{name}" < {column.minimum}'
        return tests


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def number(text: str) -> str:
    return f"try_cast({text} AS DOUBLE)"


def epoch(text: str, unit: TimeUnit) -> str:
    """The time that a count since 1970 stands for."""
    if unit == "ns":
        micros = f"try_cast({text} AS BIGINT) // 1000"
    else:
        micros = f"try_cast({number(text)} * {MICROSECONDS[unit]} AS BIGINT)"
    return f"try(make_timestamptz({micros}))"


def local_time(text: str, zone: str) -> str:
    """The time that an ISO date and time without an offset stands for in `zone`."""
    if zone == "UTC":
        return f"make_timestamptz(epoch_us(try_cast({text} AS TIMESTAMP)))"
    return f"timezone({sql_text(zone)}, try_cast({text} AS TIMESTAMP))"


def renamed(text: str, renames: Mapping[str, str]) -> str:
    """Applies a system's `renames` to whole names."""
    cases = " ".join(f"WHEN {sql_text(old)} THEN {sql_text(new)}" for old, new in renames.items())
    return f"CASE {text} {cases} ELSE {text} END" if cases else text
