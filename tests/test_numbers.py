"""The number reader, against writers that share nothing with it."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_heron.text.folding import plain
from edge_heron.text.numbers import numbers
from tests.support.scoring import scored

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
WHOLE = st.one_of(st.integers(0, 120), st.integers(0, 10**5), st.integers(0, 10**12 - 1))
ROUND = st.builds(lambda n, zeros: n * 10**zeros, st.integers(1, 999), st.integers(0, 9))
KANJI = "〇一二三四五六七八九"
ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
ONES = (ONES + " sixteen seventeen eighteen nineteen").split()
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def full_width(text):
    return "".join(chr(ord(c) + 0xFEE0) for c in text)


def below_a_myriad(n):
    digits = zip(f"{n:04}", ("千", "百", "十", ""), strict=True)
    return "".join(("" if d == "1" and unit else KANJI[int(d)]) + unit for d, unit in digits if d != "0")


def by_myriads(n, write):
    groups = ((n // 10**8, "億"), (n // 10**4 % 10**4, "万"), (n % 10**4, ""))
    return "".join(write(group) + unit for group, unit in groups if group)


def english(n, joint=" "):
    for size, name in ((10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if n >= size:
            rest = (joint if n % size < 100 else " ") + english(n % size, joint) if n % size else ""
            return f"{english(n // size, joint)} {name}{rest}"
    return ONES[n] if n < 20 else TENS[n // 10] + (f"-{ONES[n % 10]}" if n % 10 else "")


WRITERS = {
    "digits": str,
    "commas": "{:,}".format,
    "full width": lambda n: full_width(f"{n:,}"),
    "kanji": lambda n: by_myriads(n, below_a_myriad) or "零",
    "kanji by place": lambda n: "".join(KANJI[int(d)] for d in str(n)),
    "digits with myriads": lambda n: by_myriads(n, "{:,}".format) or "0",
    "english": english,
    "british": lambda n: english(n, " and ").capitalize(),
}


def read(text):
    return [number.value for number in numbers(plain(text).lower())]


@pytest.mark.parametrize("form", WRITERS)
@quick
@given(n=WHOLE | ROUND, frame=st.sampled_from(["{}", "合計は{}円です。", "**{}**", "I see {} birds."]))
def test_a_whole_number_is_read_however_it_is_written(form, n, frame):
    assert read(frame.format(WRITERS[form](n))) == [n]


@quick
@given(n=st.integers(0, 10**6), decimals=st.text("0123456789", min_size=1, max_size=4))
def test_decimals_are_exact(n, decimals):
    value = Decimal(f"{n}.{decimals}")
    assert read(f"{n:,}.{decimals}kg") == read(full_width(f"{n}.{decimals}")) == [value]
    assert read(f"{english(n)} point {' '.join(ONES[int(d)] for d in decimals)}") == [value]
    assert read(WRITERS["kanji"](n or 1) + "点" + "".join(KANJI[int(d)] for d in decimals)) == [
        value + (not n)
    ]
    assert read(f"{n}.{decimals}万") == [value * 10_000]
    assert read(f"{n}.{decimals} million") == [value * 1_000_000]


@quick
@given(n=WHOLE, sign=st.sampled_from(["-", "−", "－", "マイナス", "minus "]))
def test_a_minus_sign_counts_but_a_dash_between_numbers_does_not(n, sign):
    assert read(f"気温は{sign}{n}度") == [-n]
    assert read(f"3-{n}") == [3, n]


@quick
@given(n=WHOLE, other=WHOLE, forms=st.tuples(*[st.sampled_from(list(WRITERS.values()))] * 2))
def test_a_number_matches_itself_in_any_form_and_no_other_number(n, other, forms):
    reference = forms[0](n)
    assert scored(reference, f"{forms[1](n)}です。").points == 1
    assert scored(reference, f"{forms[1](other)}です。").points == (n == other)


@pytest.mark.parametrize(
    "text",
    ["一番手前", "一緒に", "唯一の", "千葉県", "九州", "三角形", "数十人", "A4", "CO2", "someone", "often"],
)
def test_a_numeral_inside_a_word_is_no_number(text):
    assert read(text) == []
