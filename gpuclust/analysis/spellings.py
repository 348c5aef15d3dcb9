"""Numbers and dates from text. A cell such as 1,234 or 01/02/2024 has two readings, and both are returned."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.analysis.cells import matches, sample_of, to_floats, to_mask

SECONDS_A_DAY = 86_400
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_GAP = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_CURRENCY = r"(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR"
_FULL_WIDTH = r"[ -~]*(?:[\x{FF01}-\x{FF5E}][ -~]*)+"
_GROUPED = r"[+-]?[1-9]\d{0,2}\.\d{3}"  # what a plain decimal shares with thousands set off by a point

_TIME = r"(?i)\d\d?:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?"
_CLOCK = (
    r"^(?P<day>.*?)(?:(?:^|t|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_PLAIN_DAYS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%b %Y", "%Y %m", "%m %Y"),
)
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember|t)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)


class Readings(NamedTuple):
    """Each cell's value under two conventions, NaN where it has none."""

    usual: np.ndarray  # with a decimal point, or the month first
    other: np.ndarray  # with a decimal comma, or the day first

    def shown(self) -> set[bool]:
        """For each cell that only one convention can read, whether that is the other one."""
        if self.usual is self.other:
            return set()
        no_usual, no_other = np.isnan(self.usual), np.isnan(self.other)
        only = {True: no_usual & ~no_other, False: no_other & ~no_usual}
        return {is_other for is_other, cells in only.items() if cells.any()}

    def ambiguous(self) -> np.ndarray:
        return (self.usual < self.other) | (self.usual > self.other)

    def choose(self, is_other: bool) -> np.ndarray:
        first, second = (self.other, self.usual) if is_other else self
        return np.where(np.isnan(first), second, first)


def read_numbers(cells: pa.Array) -> Readings:
    """Reads thousands separators, currencies, per cent, a minus as brackets or at the end, and h:mm:ss."""
    plain = _cast(cells, pa.float64())
    if plain is not None:
        return _plain_readings(cells, to_floats(plain))
    if (is_wide := matches(cells, _FULL_WIDTH)).any():  # only these: NFKC would also make 102 of 10 squared
        return read_numbers(pc.if_else(is_wide, pc.utf8_normalize(cells, "NFKC"), cells))
    if matches(sample_of(cells), _TIME).any():
        parts = pc.extract_regex(pc.ascii_lower(cells), _CLOCK)
        seconds = np.where(matches(cells, _TIME), _clock_seconds(parts), np.nan)
        return Readings(seconds, seconds)
    with_points = pc.replace_substring(cells, ",", ".")
    plain = None if to_mask(pc.match_substring(cells, ".")).any() else _cast(with_points, pa.float64())
    if plain is not None:
        return Readings(*reversed(_plain_readings(with_points, to_floats(plain))))
    divisor = np.where(to_mask(pc.ends_with(cells, "%")), 100, 1)
    bare = pc.replace_substring_regex(cells, rf"[\s\p{{Zs}}]*(?:{_CURRENCY}|%$)[\s\p{{Zs}}]*", "")
    bare = pc.replace_substring(bare, "\N{MINUS SIGN}", "-")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    return Readings(_numbers(bare, ".", ",") / divisor, _numbers(bare, ",", ".") / divisor)


def currencies(cells: pa.Array) -> list[str]:
    if not matches(sample_of(cells), f".*(?:{_CURRENCY}).*").any():
        return []
    return pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})").drop_null().field("sign").unique().to_pylist()


def _cast(cells: pa.Array, to: Any) -> pa.Array | None:
    try:
        sample_of(cells).cast(to)  # a cast that fails is slow
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def _plain_readings(cells: pa.Array, values: np.ndarray) -> Readings:
    has_point = to_mask(pc.match_substring(cells, "."))
    if not has_point.any():
        return Readings(values, values)
    other = np.where(has_point, np.nan, values)
    if matches(sample_of(cells.filter(has_point)), _GROUPED).all():  # else the point is settled already
        other = np.where(matches(cells, _GROUPED), np.rint(values * 1000), other)
    return Readings(values, other)


def _numbers(cells: pa.Array, point: str, thousands: str) -> np.ndarray:
    apart = f"(?:[{thousands}]|{_GAP})"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{apart}\d{{3}})+|[1-9]\d?(?:{apart}\d\d)+{apart}\d{{3}}"  # or 12,34,567
    is_valid = matches(cells, rf"[+-]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?")
    digits = pc.replace_substring_regex(pc.if_else(is_valid, cells, None), apart, "")
    return to_floats(pc.replace_substring(digits, point, "."))


def seconds_of(cells: pa.Array) -> np.ndarray:
    """Durations in seconds, and dates in seconds since 1970 began in UTC."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks, rate = cells.cast(pa.int64()), _TICKS_A_SECOND[cells.type.unit]
    whole = pc.divide(ticks, rate)
    return to_floats(whole) + to_floats(pc.subtract(ticks, pc.multiply(whole, rate))) / rate


def read_dates(cells: pa.Array) -> Readings:
    """In seconds, as `seconds_of` gives them. A time with no zone counts as UTC."""
    for zone in (None, "UTC"):
        stamps = _cast(cells, pa.timestamp("us", zone))
        if stamps is not None:
            seconds = seconds_of(stamps)
            return Readings(seconds, seconds)
    parts = pc.extract_regex(pc.ascii_lower(cells).fill_null(""), _CLOCK)
    days = pc.struct_field(parts, "day").fill_null("").dictionary_encode()
    clock, codes = _clock_seconds(parts), days.indices.to_numpy()
    return Readings(*(midnights[codes] + clock for midnights in _read_days(days.dictionary)))


def compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Whole numbers such as 20240131 in seconds, if they are all dates."""
    if not 1900_01_01 <= np.nanmin(numbers) <= np.nanmax(numbers) <= 2100_12_31:
        return None
    codes, distinct = pd.factorize(numbers)
    seconds = _parse_days(pa.array(distinct.astype(np.int64).astype(str)), ("%Y%m%d",))
    return None if np.isnan(seconds).any() else np.append(seconds, np.nan)[codes]


def _clock_seconds(parts: pa.Array) -> np.ndarray:
    def number(name: str) -> np.ndarray:
        digits = pc.struct_field(parts, name)
        return np.nan_to_num(to_floats(pc.if_else(pc.equal(digits, ""), None, digits)))

    def holds(name: str, text: str) -> np.ndarray:
        return to_mask(pc.equal(pc.struct_field(parts, name), text))

    hour = number("hour")
    hour = np.where(holds("half", ""), hour, hour % 12 + 12 * holds("half", "p"))
    ahead = np.where(holds("sign", "-"), -1, 1) * (60 * number("zone_hour") + number("zone_minute"))
    return 60 * (60 * hour + number("minute") - ahead) + number("second")


def _read_days(days: pa.Array) -> Readings:
    for pattern, replacement in (
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
        (r"(\d)(?:st|nd|rd|th)\b(?: of)?", r"\1"),
        (f"({_MONTH})", r" \1 "),
        (r" ([a-z]{3})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember) ", r" \1 "),
        (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
        (r"^\d+\.\d+$|^\d\.\d\d?\.\d\d$", ""),  # a decimal or a version number
        (r"[-/., ]+", " "),
    ):
        days = pc.replace_substring_regex(days, pattern, replacement)
    days = pc.utf8_trim_whitespace(days)
    days = pc.if_else(matches(days, r"(?:\d{1,4} |[a-z]{3} ){1,2}\d\d?|.*\b[12]\d{3}\b.*"), days, None)
    month_first, day_first = ("%m %d %Y", "%m %d %y"), ("%d %m %Y", "%d %m %y")
    return Readings(*(_parse_days(days, _PLAIN_DAYS + formats) for formats in (month_first, day_first)))


def _parse_days(days: pa.Array, formats: tuple[str, ...]) -> np.ndarray:
    seconds, unread = np.full(len(days), np.nan), np.flatnonzero(to_mask(days.is_valid()))
    for form in formats:
        if len(unread):
            stamps = pd.to_datetime(days.take(unread).to_pandas(), format=form, errors="coerce")
            seconds[unread] = seconds_of(pa.array(stamps))
            unread = unread[np.isnan(seconds[unread])]
    return seconds
