"""The tables of fields and of confidence, as text that the terminal, the UI and the page all draw."""

from collections.abc import Iterator
from dataclasses import dataclass

from edge_heron.reports.figures import interval_text
from edge_heron.reports.leaderboard import RunReport
from edge_heron.scoring.confidence import SHARES_KEPT, ConfidenceReport
from edge_heron.text.language import tr


@dataclass(frozen=True)
class Section:
    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str]


def sections_of(entry: RunReport) -> Iterator[Section]:
    if entry.fields:
        yield _fields(entry, entry.fields)
    if entry.confidence:
        yield _confidence(entry, entry.confidence)


def _fields(entry: RunReport, fields: dict[str, float]) -> Section:
    intervals = entry.field_intervals or {}
    rows = [[name, f"{score:.1f}", interval_text(intervals[name])] for name, score in fields.items()]
    rows.append([tr("wholly right"), f"{entry.wholly_right:.1f}", interval_text(entry.wholly_right_interval)])
    valid = tr("{share:.4g} % of the answers are valid JSON.", share=round(100 * (entry.valid_json or 0), 1))
    columns = [tr("field"), tr("score"), tr("95 % interval")]
    return Section(tr("Fields of {run}", run=entry.name), columns, rows, [valid])


def _confidence(entry: RunReport, whole: ConfidenceReport) -> Section:
    reports = [(tr("whole answer"), whole), *(entry.field_confidence or {}).items()]
    shares = [tr("surest {share} %", share=share) if share < 100 else tr("all") for share in SHARES_KEPT]
    rows = [[name, *(f"{each.accuracy[n]:.1f}" for n in SHARES_KEPT), _helps(each)] for name, each in reports]
    notes = [_threshold(name, each) for name, each in reports if each.threshold]
    if whole.helps is False:
        notes.append(
            tr("Confidence does not help here: right answers are not clearly surer than wrong ones.")
        )
    if others := [name for name, each in reports if not each.threshold]:
        notes.append(_no_threshold(entry, whole, tr(", ").join(others)))
    title = tr("Confidence of {run}: the percentage that is right", run=entry.name)
    return Section(title, [tr("field"), *shares, tr("helps")], rows, notes)


def _helps(report: ConfidenceReport) -> str:
    return tr("cannot tell") if report.helps is None else tr("yes") if report.helps else tr("no")


def _threshold(name: str, report: ConfidenceReport) -> str:
    assert report.threshold is not None
    return tr(
        "{name}: for {wanted:g} % precision, accept a confidence of {value:g} or more. Of {answers} answers "
        "on other images than it was chosen on, that keeps {kept:.0f} %, and {precision:.1f} % of those are "
        "right.",
        name=name,
        wanted=report.wanted_precision,
        value=report.threshold.value,
        answers=report.threshold.tested_on,
        kept=report.threshold.kept,
        precision=report.threshold.precision,
    )


def _no_threshold(entry: RunReport, whole: ConfidenceReport, names: str) -> str:
    if min(entry.images, whole.answers) < whole.images_needed:
        return tr(
            "There is no threshold: showing {wanted:g} % precision takes at least {needed} images.",
            wanted=whole.wanted_precision,
            needed=whole.images_needed,
        )
    return tr(
        "No threshold is shown to reach {wanted:g} % precision for: {names}.",
        wanted=whole.wanted_precision,
        names=names,
    )
