"""Times and numbers as people and spreadsheets write them. What is ambiguous is refused."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from difflib import get_close_matches
from functools import partial
from typing import Literal
from zoneinfo import available_timezones

from dateutil import parser

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, group in ((".", ","), (",", "."))
}

DateOrder = Literal["day-first", "month-first"]
TimeUnit = Literal["s", "ms", "us", "ns"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECONDS: dict[TimeUnit, Decimal] = {
    "s": Decimal(10**6),
    "ms": Decimal(10**3),
    "us": Decimal(1),
    "ns": Decimal("0.001"),
}
PLAUSIBLE_YEARS = range(1990, 2200)

_EXAMPLE = "Write it like 2024-03-05 14:30:00"
_YEAR_LAST = re.compile(r"(?<![\d./:-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_NUMBER = re.compile(r"[+-]?\d[\d,. ]*(e[+-]?\d+)?", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?")
_RESPELLINGS = (
    (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 "),
    (r" @ | - |(?<=\d)_(?=\d)", " "),
    (r"^(\d\d?[-/]\w{3}[-/]\d{4}):", r"\1 "),
    (r"^(\d{4})[./]?(\d\d)[./]?(\d\d)[- ](?=\d\d?:)", r"\1-\2-\3 "),
    # dateutil reads UTC+8 as POSIX does, eight hours behind. People mean ahead.
    (r"(?i)(UTC|GMT) ?(?=[+-]\d)", ""),
    (r"( [+-]\d{4}) \(?[A-Za-z ]+\)?$", r"\1"),
    (r"(\d{4}.* \d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
    (r"(\d{4}.* \d\d?)\.(\d\d)$", r"\1:\2"),
)
# Hours from UTC. CST and IST mean different things in different places, so they are left out.
_ZONES: dict[float, str] = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "MDT", -5: "EST CDT", -4: "EDT",
    -3: "ADT BRT", 0: "UTC GMT WET", 1: "CET WEST BST WAT MET", 2: "CEST EET SAST CAT MEST",
    3: "EEST MSK EAT IDT", 5: "PKT", 7: "WIB ICT", 8: "HKT SGT AWST", 9: "JST KST", 9.5: "ACST",
    10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
ZONE_NAMES = {name: hours for hours, names in _ZONES.items() for name in names.split()}
_PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS = range(631_152_000, 4_102_444_800)
_SPREADSHEET_DAYS = range(32874, 109575)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of a column, where its numbers agree on one."""
    marks = {fits[0] for text in texts if len(fits := _marks_that_fit(_plain(text))) == 1}
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, mark: str | None = None) -> float:
    """Raises ValueError with a message for the user. `mark` settles numbers like 1,234."""
    plain = _plain(text)
    fits = _marks_that_fit(plain)
    if mark is None and "," in plain and _EITHER_WAY.fullmatch(plain):
        raise ValueError(
            f"in '{text}' the comma may mark decimals or thousands. "
            "Write a point for decimals, and no thousands separator."
        )
    if fits:
        mark = mark if mark in fits else fits[0]
        digits = re.sub(rf"[^\d{mark}eE+-]", "", plain).replace(",", ".")
        if _PLAIN.fullmatch(digits) and math.isfinite(value := float(digits)):
            return value
    raise ValueError(f"'{text[:60]}' is not a number. Write digits only, such as 12.5.")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()


def _marks_that_fit(plain: str) -> list[str]:
    return [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(plain)]


def parse_time(
    text: str,
    zone: tzinfo,
    *,
    unit: TimeUnit | None = None,
    order: DateOrder | None = None,
    fold: int | None = None,
) -> datetime:
    """The moment in UTC. Raises ValueError with a message for the user.

    `zone` applies where the text names none, `unit` to a count since 1970, and `order` to
    dates like 01/02/2024. In the hour that autumn repeats, `fold` is 0 or 1 for which one.
    """
    plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()
    try:
        if _NUMBER.fullmatch(plain) and plain.count(".") < 2:
            moment = _from_count(plain, unit)
        else:
            moment = _in_zone(_from_calendar(plain, order, zone), zone, fold)
    except OverflowError:
        raise ValueError(f"'{text[:60]}' is not a date and time. {_EXAMPLE}.") from None
    if moment.year not in PLAUSIBLE_YEARS:
        raise ValueError(f"'{text[:60]}' falls in the year {moment.year}. Check it and its unit.")
    return moment


def unit_by_size(count: str) -> TimeUnit | None:
    """The one unit in which a count since 1970 falls between 1990 and 2100, if any does."""
    if not re.fullmatch(r"\d{9,19}(\.\d*)?", count):
        return None
    whole = int(count.partition(".")[0])
    return next((unit for unit, each in _PER_SECOND.items() if whole // each in _SECONDS), None)


def zone_name(text: str) -> str:
    """The IANA name of a zone typed in any case, or as whole hours from UTC."""
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)? ?([+-]\d\d?)(?::?00)?", text):
        # The signs in IANA's Etc names are reversed.
        text = f"Etc/GMT{-int(offset[1]):+}"
    known = {name.casefold(): name for name in available_timezones()}
    if name := known.get(text.replace(" ", "_").casefold()):
        return name
    near = get_close_matches(text.casefold(), known, n=1)
    remedy = (
        f"Did you mean '{known[near[0]]}'?" if near else "Write it like Europe/Berlin or UTC+8."
    )
    raise ValueError(f"unknown time zone '{text}'. {remedy}")


def date_order(texts: Iterable[str]) -> DateOrder | None:
    """Whether day or month comes first, where the dates among `texts` agree on it."""
    dates = filter(None, map(_YEAR_LAST.match, texts))
    orders = {order for date in dates if (order := _evident_order(date))}
    return orders.pop() if len(orders) == 1 else None


def _evident_order(date: re.Match[str]) -> DateOrder | None:
    if int(date[3]) > 12:
        return "month-first"
    return "day-first" if int(date[1]) > 12 or date[2] == "." else None


def _from_count(text: str, unit: TimeUnit | None) -> datetime:
    number = parse_number(text)
    count = Decimal(text) if text.isdecimal() else Decimal(repr(number))
    if re.fullmatch(r"\d[.,]\d{0,5}e\+?\d+", text, re.IGNORECASE) and number > 1e8:
        raise ValueError(f"a spreadsheet has rounded '{text}'. Export the times again, as text.")
    if int(count) in _SPREADSHEET_DAYS:
        raise ValueError(
            f"'{text}' looks like a spreadsheet's serial number for a date. "
            "Format the column as date and time, and save it again."
        )
    if unit is None:
        raise ValueError(
            f"'{text[:60]}' is a bare number, and its unit is never guessed. {_EXAMPLE}, "
            "or declare time_unit (s, ms, us or ns since 1970) in the study file."
        )
    return EPOCH + timedelta(microseconds=int(count * MICROSECONDS[unit]))


def _from_calendar(text: str, order: DateOrder | None, zone: tzinfo) -> datetime:
    if _ISO.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    spelt = text
    for pattern, replacement in _RESPELLINGS:
        spelt = re.sub(pattern, replacement, spelt)
    spelt = _YEAR_LAST.sub(lambda date: _year_first(date, order), spelt, count=1)
    try:
        # dateutil fills in what is missing; two different fillings show whether it had to.
        named = partial(_named_zone, own=zone)
        moment, other = (
            parser.parse(spelt, default=datetime(year, month, month), tzinfos=named)
            for year, month in ((2000, 1), (2004, 3))
        )
    except parser.ParserError as error:
        raise ValueError(f"'{text[:60]}' is not a date and time. {_EXAMPLE}.") from error
    if moment.replace(tzinfo=None) != other.replace(tzinfo=None):
        raise ValueError(f"'{text[:60]}' lacks the day, month or year. {_EXAMPLE}.")
    return moment


def _year_first(date: re.Match[str], order: DateOrder | None) -> str:
    first, second, year = int(date[1]), int(date[3]), int(date[4])
    evident = _evident_order(date)
    if order is None and evident is None and first != second:
        raise ValueError(
            f"in '{date[0]}' either the day or the month may come first. {_EXAMPLE}, "
            "or declare date_order (day-first or month-first) in the study file."
        )
    day, month = (first, second) if (order or evident) == "day-first" else (second, first)
    if month > 12:
        raise ValueError(f"'{date[0]}' is not a {order or evident} date. {_EXAMPLE}.")
    return f"{year if year > 99 else 2000 + year}-{month:02}-{day:02}"


def _named_zone(name: str | None, offset: int | None, own: tzinfo) -> tzinfo | None:
    """A name that the dataset's `own` zone has, in winter or in summer, means that."""
    if offset is not None or not name:
        return None if offset is None else timezone(timedelta(seconds=offset))
    seasons = (datetime(2020, month, 1, tzinfo=own) for month in (1, 7))
    known = {name: timedelta(hours=hours) for name, hours in ZONE_NAMES.items()}
    known |= {str(time.tzname()): time.utcoffset() or timedelta() for time in seasons}
    if name not in known:
        raise ValueError(
            f"the zone '{name}' is an abbreviation that means different things in different "
            "places. Write an offset, such as +01:00, or set `timezone` to the zone meant."
        )
    return timezone(known[name])


def _in_zone(moment: datetime, zone: tzinfo, fold: int | None) -> datetime:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone, fold=fold or 0)
        if fold is None and moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(
                f"this time occurs twice in {zone}, or never, as the clocks change on "
                f"{moment:%Y-%m-%d}. Add its offset, such as +01:00, or give times in UTC."
            )
    return moment.astimezone(UTC)


def time_of(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(microseconds))


def microseconds_of(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)
