"""Breaking lines as Japanese is set: anywhere between characters, but never before 。 or after 「."""

import re

from rich.cells import cell_len, chop_cells

NEVER_FIRST = (
    "。、，．？！：；・ー…‥々ゝゞ）」』】〕〉》］｝｡､｣’”ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮ.,?!:;)]}%"
)
_NEVER_LAST = "（「『【〔〈《［｛｢‘“"
_NARROW = "[^\\s\u2e80-\U0010ffff‘“]"
_UNIT = re.compile(f" *[{_NEVER_LAST}]*(?:{_NARROW}+|.)[{re.escape(NEVER_FIRST)}]{{0,4}}")


def wrap(text: str, width: int) -> list[str]:
    lines = []
    for paragraph in text.split("\n"):
        line = ""
        for unit in _UNIT.findall(paragraph.rstrip(" ")):
            if line and cell_len(line + unit) > width:
                lines.append(line)
                line, unit = "", unit.lstrip(" ")
            line += unit
            if cell_len(line) > width:  # one word that is wider than a line
                *whole, line = chop_cells(line, max(2, width))
                lines += whole
        lines.append(line)
    return lines
