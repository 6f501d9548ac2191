"""How figures are written, in the terminal, the UI and the page alike."""

from edge_heron.records.scores import Score, Unscored
from edge_heron.reports.leaderboard import RunReport
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG
from edge_heron.scoring.intervals import Interval
from edge_heron.text.sizes import size_text

NOT_MEASURED = "not measured"
CUT_OFF = "cut off at the length limit"


def score_text(value: float | None, signed: bool = False) -> str:
    return "-" if value is None else f"{value:{'+' if signed else ''}.2f}"


def interval_text(interval: Interval | None, signed: bool = False) -> str:
    if interval is None:
        return "-"
    return f"{interval[0]:+.1f} to {interval[1]:+.1f}" if signed else f"{interval[0]:.1f}–{interval[1]:.1f}"


def tally_text(entry: RunReport) -> str:
    """Of a run that is scored by rule."""
    wholly = "" if set(entry.scorers) <= set(RIGHT_OR_WRONG) else " wholly"
    unclear = f", {entry.unclear} unclear" if entry.unclear else ""
    return f"{entry.correct} of {entry.judged}{wholly} right{unclear}"


def result_text(result: Score | Unscored) -> str:
    """Of one answer."""
    if isinstance(result, Unscored):
        return "no marks"
    if result.most != 1:
        return f"{result.points:g} against the reference's {result.out_of:g}"
    return (
        "unclear"
        if result.unclear
        else {0.0: "wrong", 1.0: "right"}.get(result.points, f"{result.points:.0%}")
    )


def sign_name(sign: str) -> str:
    return sign.replace("_", " ")


def share_text(share: float) -> str:
    return "-" if not share else "<1 %" if share < 0.005 else f"{100 * share:.0f} %"


def signs_text(entry: RunReport) -> str:
    """Empty where there are none."""
    return ", ".join(f"{share_text(share)} {sign_name(name)}" for name, share in entry.signs.items() if share)


def amount(value: float | None, unit: str = "", absent: str = "-") -> str:
    return absent if value is None else (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + unit


def device_facts(entry: RunReport) -> dict[str, str]:
    """Empty for a run that was imported or served."""
    speed, device = entry.speed, entry.device
    if speed is None:
        return {}
    return {
        "first token": amount(speed.first_token_s, " s"),
        "tokens/s": amount(speed.tokens_per_s),
        "per answer, batched": amount(speed.seconds_per_answer, " s"),
        "peak memory": size_text(device.peak_memory_bytes) if device else NOT_MEASURED,
        "energy": amount(device.joules_per_answer if device else None, " J/answer", NOT_MEASURED),
        "hottest": amount(device.max_temperature_c if device else None, " °C", NOT_MEASURED),
        "power mode": (device.power_mode if device else None) or NOT_MEASURED,
        "machine": device.machine if device else NOT_MEASURED,
    }
