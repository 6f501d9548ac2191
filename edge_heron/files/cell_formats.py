"""What Excel shows for a number or a date, given its cell's format. The locale is taken to be Japan's."""

import datetime
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

# Workbooks give only the numbers of built-in formats. These depend on the locale, so openpyxl lacks them.
LOCAL_FORMATS = {
    14: "yyyy-mm-dd",
    22: "yyyy-mm-dd h:mm",
    **dict.fromkeys((27, 36, 50, 57), "ge.m.d"),
    **dict.fromkeys((28, 29, 51, 54, 58), "ggge年m月d日"),
    30: "m/d/yy",
    31: "yyyy年m月d日",
    32: "h時mm分",
    33: "h時mm分ss秒",
    **dict.fromkeys((34, 52, 55), "yyyy年m月"),
    **dict.fromkeys((35, 53, 56), "m月d日"),
}
_ERAS = [
    (datetime.date(2019, 5, 1), "R", "令和"),
    (datetime.date(1989, 1, 8), "H", "平成"),
    (datetime.date(1926, 12, 25), "S", "昭和"),
    (datetime.date(1912, 7, 30), "T", "大正"),
    (datetime.date(1868, 1, 1), "M", "明治"),
]
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^-\]]*)[^\]]*\]|[_*].'
    r"|(?P<code>general|g/標準|am/pm|\[[hms]+\]|y+|m+|d+|h+|s+|g+|e+(?![+-])|a{3,4}"
    r"|[#0?]*(?: [#?]+)?/[?\d]+|[#0?,]*[#0?](?:\.[#0?]*)?,*(?:e[+-]0+)?|@)|\[[^\]]*\]|(?P<plain>.)",
    re.I,
)


def shown(value: float, cell_format: str, epoch: datetime.datetime) -> str:
    """Raises ValueError for a format that this cannot follow."""
    if re.search(r"\[(?:[<>=]|dbnum)", cell_format, re.I):
        raise ValueError(cell_format)
    if system := re.search(r"\[\$-(?:F([48])00|x-sys(time|date))\]", cell_format, re.I):
        cell_format = "h:mm:ss" if (system[1] or system[2]) in ("4", "time") else "yyyy年m月d日"
    sections = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', cell_format)
    has_own_sign = value < 0 and len(sections) > 1
    section = sections[1 if has_own_sign else 2 if value == 0 and len(sections) > 2 else 0]
    tokens = list(_TOKEN.finditer(section))
    codes = [token["code"].lower() for token in tokens if token["code"]]
    if value == 0 and not any("0" in code or code.isalpha() or "[" in code for code in codes):
        return "0"  # which accounting formats show as a dash
    if any(re.fullmatch(r"\[?([ymdhsgea])\1*\]?", code) for code in codes):
        parts = _date_parts(value, codes, epoch)
    elif len(codes) > 1:  # such as a postcode's 000-0000
        if not all(re.fullmatch("0+", code) for code in codes) or value != int(value):
            raise ValueError(cell_format)
        digits = str(int(value)).zfill(len("".join(codes)))
        ends = [len(digits) - len("".join(codes[n + 1 :])) for n in range(len(codes))]
        parts = [digits[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    else:
        scale = 100 ** sum(token["plain"] == "%" for token in tokens)
        parts = [_number(Decimal(f"{abs(value):.15g}") * scale, code) for code in codes]
    filled = iter(parts)
    texts = (next(filled) if t["code"] else t[t.lastgroup] if t.lastgroup else "" for t in tokens)
    # A minus that the format shows only as red or in brackets is a minus all the same.
    text = "".join(texts).strip()
    return f"-{text.strip('()-▲△')}" if value < 0 else text


def _number(value: Decimal, code: str) -> str:
    if code in ("general", "g/標準", "@") or "e" in code:  # a long number is whole behind its 4.9E+12
        return f"{value.normalize():f}"
    if "/" in code:
        above, _, below = code.partition("/")
        whole = int(value) if " " in above else 0
        if below.isdigit():
            top, bottom = round((value - whole) * int(below)), int(below)
        else:
            top, bottom = Fraction(value - whole).limit_denominator(10 ** len(below) - 1).as_integer_ratio()
        return " ".join(filter(None, (str(whole or ""), f"{top}/{bottom}" if top else ""))) or "0"
    value /= 1000 ** (len(code) - len(code.rstrip(",")))
    left, _, right = code.rstrip(",").partition(".")
    rounded = value.quantize(Decimal(10) ** -len(right), ROUND_HALF_UP)
    whole_digits, _, decimals = format(rounded, ",f" if "," in left else "f").partition(".")
    decimals = decimals.rstrip("0").ljust(right.count("0"), "0")
    return whole_digits.zfill(left.count("0")) + (f".{decimals}" if decimals else "")


def _date_parts(days: float, codes: list[str], epoch: datetime.datetime) -> list[str]:
    seconds = round(days * 86400)
    at = epoch + datetime.timedelta(seconds=seconds)
    began, letter, era = next(each for each in _ERAS if each[0] <= at.date())
    month, day = _MONTHS.split()[at.month - 1], _DAYS.split()[at.weekday()]
    weekday = "月火水木金土日"[at.weekday()]
    words = {"mmm": month[:3], "mmmm": month, "ddd": day[:3], "dddd": day}
    words |= {"g": letter, "gg": era[0], "ggg": era}
    words |= {"aaa": weekday, "aaaa": f"{weekday}曜日", "am/pm": "AM" if at.hour < 12 else "PM"}
    numbers = {"y": at.year, "m": at.month, "d": at.day, "s": at.second, "e": at.year - began.year + 1}
    numbers["h"] = (at.hour % 12 or 12) if "am/pm" in codes else at.hour
    parts = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        if code in words:
            parts.append(words[code])
        elif code.startswith("["):
            parts.append(str(seconds // {"h": 3600, "m": 60, "s": 1}[code[1]]))
        elif code[0] == "m" and ("h" in before or after.startswith("s")):
            parts.append(str(at.minute).zfill(len(code)))
        elif code[0] in numbers:
            parts.append(str(numbers[code[0]] % (100 if code in ("y", "yy") else 10**4)).zfill(len(code)))
        else:
            raise ValueError(code)
    return parts
