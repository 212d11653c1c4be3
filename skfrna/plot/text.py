"""Names and numbers as figures and reports print them."""

import math
import re

# The words of the hallmarks' names that are no abbreviations.
_PLAIN_WORD = re.compile(r"\b(?!(?:AKT|DNA|JAK|KRAS|MTOR|MYC|NFKB|TGF|TNFA|UV|WNT)\b)[A-Z]+\b")


def literal(text: object, width: int = 48) -> str:
    """`text` such that matplotlib shows it as it is and reads no formula in it, cut to `width` characters."""
    # A control character would make an SVG file unreadable.
    shown = "".join(character if character.isprintable() else " " for character in str(text))
    if len(shown) > width:
        shown = shown[: width - 1] + "…"
    return shown.replace("$", r"\$")


def term_name(term: object) -> str:
    """A gene set's name, with spaces for its underscores, and a hallmark's as a sentence has it.

    >>> term_name("HALLMARK_TNFA_SIGNALING_VIA_NFKB"), term_name("MY_SET")
    ('TNFA signaling via NFKB', 'MY SET')
    >>> term_name("HALLMARK_KRAS_SIGNALING_DN")
    'KRAS signaling (down-regulated genes)'
    """
    name = str(term).replace("_", " ")
    if not name.startswith("HALLMARK "):
        return name
    name = _PLAIN_WORD.sub(lambda word: word[0].lower(), name.removeprefix("HALLMARK "))
    return re.sub(r" (up|dn)$", lambda word: f" ({'up' if word[1] == 'up' else 'down'}-regulated genes)", name)


def format_pvalue(pvalue: float, symbol: str = "") -> str:
    """A p-value as medical journals print it, after its `symbol` if there is one.

    >>> format_pvalue(4.5e-29, "p"), format_pvalue(0.0496, "q"), format_pvalue(0.0042), format_pvalue(0.314)
    ('p < 0.001', 'q = 0.0496', '0.004', '0.31')
    """
    if math.isnan(pvalue):
        return "–"
    if pvalue < 0.001:
        return f"{symbol} < 0.001".strip()
    digits = 3 if pvalue < 0.1 else 2
    # Rounding must not carry a value across the usual threshold.
    number = f"{min(pvalue, 0.0499):.4f}" if 0.0495 <= pvalue < 0.05 else f"{pvalue:.{digits}f}"
    return f"{symbol} = {number}" if symbol else number


def format_number(value: float, digits: int = 2) -> str:
    """A number with `digits` decimals and a true minus sign.

    >>> format_number(-0.254), format_number(-0.001), format_number(12345.6)
    ('−0.25', '0.00', '12,346')
    """
    if math.isnan(value):
        return "–"
    if abs(value) >= 1e9:
        return "∞" if value > 0 else "−∞"
    return f"{value:z,.{0 if abs(value) >= 100 else digits}f}".replace("-", "−")


def format_time(time: float, unit: str | None) -> str:
    """A point in time, with its unit if that is known.

    >>> format_time(5, "years"), format_time(2.5, None)
    ('5 years', 'time 2.5')
    """
    return f"{time:g} {unit}" if unit else f"time {time:g}"


def format_interval(low: float, high: float) -> str:
    """A confidence interval, or nothing if it has no bounds.

    >>> format_interval(0.58, 0.721), format_interval(-0.02, 0.06), format_interval(math.nan, math.nan)
    ('0.58–0.72', '−0.02 to 0.06', '')
    """
    if math.isnan(low) or math.isnan(high):
        return ""
    return f"{format_number(low)}{' to ' if low < 0 else '–'}{format_number(high)}"


def format_estimate(value: float, low: float, high: float) -> str:
    """An estimate, with its confidence interval if it has one.

    >>> format_estimate(0.651, 0.58, 0.72), format_estimate(1, math.nan, math.nan)
    ('0.65 (0.58–0.72)', '1.00')
    """
    interval = format_interval(low, high)
    return f"{format_number(value)} ({interval})" if interval else format_number(value)
