"""Numbers as spreadsheets format them, in any locale."""

import math
import re

STARS = "*\u2217\u204e†‡ "  # what papers put after a significant value

_NUMBERS = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d?\d?(?:[{group}]\d\d)*(?:[{group}]\d\d\d)+(?![eE]))"
        rf"(?:[{decimal}]\d*)?"
        rf"|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}
_PLAIN = re.compile(r"-?[\d.,]+")
# Other minus signs and full-width marks are replaced, and marks of writing direction removed.
_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c", "---.,", "\u200b\u200e\u200f\u061c")
# Letters count as a currency only from this list, or they would turn codes like AB12 into numbers.
_CURRENCY = re.compile(
    r"[A-Z]{0,3}[$¢-¥฿\u20a0-\u20c0\uffe0-\uffe6]|(?:kr|Fr|Rs)\.?|zł|Kč|Ft|lei|Rp|円|元"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|INR|BRL|MXN|ZAR|KRW|RUB|TRY"
)
_FILLING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))|(?<![\d\s])\s+|\s+(?![\d\s])|[%‰\uff05]")
_NEGATIVE = re.compile(r"\(([^-]+)\)|([^-]+)-")


def is_number(cell: str) -> bool:
    bare = _bare(cell)
    return any(pattern.fullmatch(bare) for pattern in _NUMBERS.values())


def number(cell: str, decimal: str) -> float | None:
    """Return a cell's value if it is a finite number with this decimal mark, "." or ","."""
    bare = _bare(cell)
    if not _NUMBERS[decimal].fullmatch(bare):
        return None
    value = float(bare.replace("," if decimal == "." else ".", "").replace(",", "."))
    return value if math.isfinite(value) else None


def _bare(cell: str) -> str:
    """Take away a currency, a percent sign and the spaces between thousands; put a minus first."""
    if _PLAIN.fullmatch(cell):
        return cell
    bare, money = _CURRENCY.subn("", cell.translate(_SIGNS), count=1)
    bare = _FILLING.sub("", bare)
    if money and bare == "-":  # how the accounting format shows nothing
        return "0"
    negative = _NEGATIVE.fullmatch(bare)
    return f"-{negative[1] or negative[2]}" if negative else bare
