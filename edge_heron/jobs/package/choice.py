"""What is to be packaged: a run, its card, and the very weights that answered it."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from edge_heron.engines.installed import installed_bundles
from edge_heron.engines.opening import open_engine
from edge_heron.engines.resolve import Ready, resolve
from edge_heron.events import Confirm, ignore
from edge_heron.jobs.cached_answers import answer_key
from edge_heron.records.cards import Card
from edge_heron.records.model import Model
from edge_heron.records.questions import Question
from edge_heron.records.runs import IMPORTED, SERVED, Run
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.advice import setting_text
from edge_heron.reports.cards import candidate_of, card_of_run
from edge_heron.reports.leaderboard import RunReport, report
from edge_heron.reports.overview import find_subject
from edge_heron.reports.results import run_results
from edge_heron.reports.sweeps import advice_on, subject_of, sweeps
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs, require_current
from edge_heron.store.inputs import run_inputs
from edge_heron.store.measurements import load_latency
from edge_heron.store.questions import load_questions
from edge_heron.store.sweeps import list_sweeps
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class Choice:
    run: Run
    entry: RunReport
    questions: list[Question]
    """Those that it answered."""
    sweep: SweepRecord | None
    candidate: Candidate | None


def choose(store: Store, name: str | None) -> Choice:
    """A sweep's or a benchmark's name means the sweep's choice. None means the last sweep's."""
    record = None
    if name is None:
        if not (record := next(reversed(list_sweeps(store)), None)):
            raise EdgeHeronError(
                "there is no sweep to take the choice of; run edge-heron sweep, or name a run"
            )
    elif not runs.find_run(store, name) and (subject := find_subject(store, name)):
        record = subject.sweep
        name = subject.runs[0] if len(subject.runs) == 1 else name
    wanted = _recommended(store, record) if record else str(name)
    require_current(store, current_runs(store, [wanted]))
    run = runs.require_run(store, wanted)
    if run.fingerprint == IMPORTED or run.model.family == SERVED:
        raise EdgeHeronError(
            f"the run {run.name!r} was not answered by a local model, so there is none to package"
        )
    if run.decoding.constrained:
        raise EdgeHeronError(
            f"the run {run.name!r} was answered with `constrained`, which a server cannot do; run it without"
        )
    answered = runs.answer_texts(store, run.name)
    if not answered:
        raise EdgeHeronError(f"the run {run.name!r} has no answers; run it again first")
    questions = [question for question in load_questions(store, run.benchmark) if question.id in answered]
    entry = min(report(store, [run.name]), key=lambda each: (each.by_hand, -each.judged))
    for each in [record] if record else reversed(list_sweeps(store)):
        for candidate in each.candidates:
            if (candidate.run, candidate.fingerprint) == (run.name, run.fingerprint):
                return Choice(run, entry, questions, each, candidate)
    return Choice(run, entry, questions, None, None)


def _recommended(store: Store, record: SweepRecord) -> str:
    held = {run.name for run in runs.list_runs(store)}
    reports = report(store, [c.run for c in record.candidates if c.run in held]) if held else []
    sweep = sweeps(store, reports).get(record.name)
    if sweep and sweep.recommended_run:
        return sweep.recommended_run
    why = f" {sweep.card.headline}" if sweep else ""
    anyway = (
        f" To package that one all the same, name its run: {sweep.card.run}"
        if sweep and sweep.card.run
        else ""
    )
    raise EdgeHeronError(f"{record.name} recommends nothing.{why}{anyway}")


def card_of(store: Store, choice: Choice, licence: str | None) -> Card:
    run, entry = choice.run, choice.entry
    if choice.sweep:
        advice = advice_on(store, choice.sweep, report(store, [run.name]))
        decided = advice.card(subject_of(advice))
        if decided.run == run.name:
            return decided
        candidate = next(each for each in advice.candidates if each.run == run.name)
        card = advice.description(candidate, decided.subject)
        other = tr("The sweep did not choose this candidate. {headline}", headline=decided.headline)
        return replace(card, cautions=[other, *filter(None, [candidate.excluded]), *card.cautions])
    timed = load_latency(store, run.name)
    candidate = replace(candidate_of(entry), licence=licence, latency_s=timed.answer_s if timed else None)
    found = run_results(store, run.name, load_questions(store, run.benchmark))
    card = card_of_run(entry, candidate, next((r for r in found if r.judge.key == entry.judge_key), None))
    tokens = run.model.max_image_tokens
    image = "untiled" if run.model.tiling is False else f"{tokens} tokens" if tokens else ""
    conditions = {
        tr("Model"): run.model.name,
        tr("Prompt"): run.decoding.prompt,
        tr("Image"): setting_text(image),
        tr("Date"): date.today().isoformat(),
    }
    return replace(
        card, conditions=card.conditions | {name: text for name, text in conditions.items() if text}
    )


def measured_model(
    store: Store, choice: Choice, given: Model, is_named: bool, confirm: Confirm | None
) -> Model:
    """A name or a path proves nothing, so each place is tried until the fingerprint is the run's."""
    run = choice.run
    given = replace(given, tiling=run.model.tiling is not False, max_image_tokens=run.model.max_image_tokens)
    places = [(given.name, given.mmproj)] if is_named else dict.fromkeys(_places(store, choice))
    for name, mmproj in places:
        model = replace(given, name=name, mmproj=given.mmproj or mmproj)
        with suppress(*(() if is_named else (EdgeHeronError,))):
            found = resolve(model)
            if not isinstance(found, Ready):
                continue
            with closing(open_engine(model, found, ignore, confirm)) as engine:
                if engine.identity.fingerprint != run.fingerprint:
                    continue
                pictures, held = run_inputs(store, run.name).pictures, runs.run_answers(store, run.name)
                asked = (q for q in choice.questions if all(image in pictures for image in q.images))
                is_current = all(
                    answer_key(engine, run.decoding, q, [pictures[i] for i in q.images])
                    == runs.plain_key(held[q.id])
                    for q in asked
                )
            break
    else:
        where = f"{given.name} does not hold" if is_named else "this machine no longer has"
        raise EdgeHeronError(
            f"{where} the weights that answered the run {run.name!r}; give their folder or file as `model`, "
            "or sweep again"
        )
    if not is_current:
        raise EdgeHeronError(
            f"this release would prompt the model differently than it did for {run.name!r}; run it again "
            "first"
        )
    return model


def _places(store: Store, choice: Choice) -> Iterator[tuple[str | Path, str | Path | None]]:
    info = choice.run.model
    if choice.candidate and choice.candidate.path:
        yield choice.candidate.path, choice.candidate.mmproj
    *parts, mmproj = info.files or [""]
    if named := run_inputs(store, choice.run.name).weights:
        yield named[0], None
        if parts:
            path = Path(named[0])
            folder = path if path.is_dir() else path.parent
            yield folder / parts[0], folder / mmproj
    for each in installed_bundles():
        if (each.manifest.source.name, each.manifest.quant) == (info.source, info.quant):
            yield each.folder, None
    if parts and "/" in info.source:
        yield f"{info.source}:{parts[0]}", mmproj
