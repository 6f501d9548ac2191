"""How figures are written, in the terminal, the UI and the page alike."""

from edge_heron.records.answers import Answer
from edge_heron.records.judges import RULES, YOU
from edge_heron.records.questions import DRAFTED, MODEL_WRITTEN, Question
from edge_heron.records.scores import Score, Unscored
from edge_heron.reports.leaderboard import RunReport
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG
from edge_heron.scoring.intervals import Interval
from edge_heron.text.language import tr
from edge_heron.text.quantities import counted, size_text

CUT_OFF = "cut off at the length limit"


def score_text(value: float | None, signed: bool = False) -> str:
    return "-" if value is None else f"{value:{'+' if signed else ''}.2f}"


def interval_text(interval: Interval | None, signed: bool = False) -> str:
    if interval is None:
        return "-"
    low, high = interval
    return tr("{low:+.1f} to {high:+.1f}", low=low, high=high) if signed else f"{low:.1f}–{high:.1f}"


def extent_text(questions: int, images: int) -> str:
    return tr(
        "{questions} about {images}",
        questions=counted(questions, "question"),
        images=counted(images, "image"),
    )


def tally_text(entry: RunReport) -> str:
    """Of a run that is scored by rule."""
    counts = {"right": entry.correct, "all": entry.judged}
    plain = set(entry.scorers) <= set(RIGHT_OR_WRONG)
    tally = tr("{right} of {all} right", **counts) if plain else tr("{right} of {all} wholly right", **counts)
    parts = [tally]
    if entry.unclear:
        parts.append(tr("{n} unclear (up to {score:.1f})", n=entry.unclear, score=entry.score_at_most))
    for name, count in (entry.settled_by or {}).items():
        words = tr("{n} settled by you", n=count) if name == YOU else None
        parts.append(words or tr("{n} settled by {judge}", n=count, judge=name))
    return tr(", ").join(parts)


def result_text(result: Score | Unscored) -> str:
    """Of one answer."""
    if isinstance(result, Unscored):
        return tr("disputed") if result.disputed else tr("no marks")
    if result.most != 1:
        return tr(
            "{mark:g} against the reference's {reference:g}", mark=result.points, reference=result.out_of
        )
    if result.unclear:
        return tr("unclear")
    return {0.0: tr("wrong"), 1.0: tr("right")}.get(result.points, f"{result.points:.0%}")


def confidence_text(answer: Answer) -> str:
    """Empty where it is not known."""
    if answer.confidence is None:
        return ""
    each = ", ".join(f"{name} {field.confidence:.3g}" for name, field in (answer.fields or {}).items())
    return f"{answer.confidence:.3g}" + (f" ({each})" if each else "")


def assistants_text(run: str) -> str:
    """A judge's reasons use the names that its prompt gave."""
    return tr("Assistant 1 is the reference, and Assistant 2 is {run}.", run=run)


def reference_origin(question: Question) -> str:
    """Empty where no model had a hand in it."""
    if question.reference_id.startswith(MODEL_WRITTEN):
        return tr("model-written by {model}", model=question.reference_id.removeprefix(MODEL_WRITTEN))
    if question.reference_id.startswith(DRAFTED):
        return tr("drafted by {model}, and confirmed", model=question.reference_id.removeprefix(DRAFTED))
    return ""


def judge_name(judge: str) -> str:
    return {RULES: tr("rules"), YOU: tr("you")}.get(judge, judge)


def sign_name(sign: str) -> str:
    return tr(sign.replace("_", " "))


def share_text(share: float) -> str:
    return "-" if not share else "<1 %" if share < 0.005 else f"{100 * share:.0f} %"


def signs_text(entry: RunReport) -> str:
    """Empty where there are none."""
    shown = ((share_text(share), sign_name(name)) for name, share in entry.signs.items() if share)
    return tr(", ").join(tr("{share} {sign}", share=share, sign=sign) for share, sign in shown)


def amount(value: float | None, unit: str = "", absent: str = "-") -> str:
    return absent if value is None else (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + unit


def device_facts(entry: RunReport) -> dict[str, str]:
    """Empty for a run that was imported or served."""
    speed, device, absent = entry.speed, entry.device, tr("not measured")
    if speed is None:
        return {}
    return {
        tr("first token"): amount(speed.first_token_s, " s"),
        tr("tokens/s"): amount(speed.tokens_per_s),
        tr("per answer, batched"): amount(speed.seconds_per_answer, " s"),
        tr("peak memory"): size_text(device.peak_memory_bytes) if device else absent,
        tr("energy"): amount(device.joules_per_answer if device else None, " J/answer", absent),
        tr("hottest"): amount(device.max_temperature_c if device else None, " °C", absent),
        tr("power mode"): (device.power_mode if device else None) or absent,
        tr("machine"): device.machine if device else absent,
    }
