"""Correcting what earlier releases stored, once their cache has today's tables.

Stored replies are read again with today's parsers, which needs no key, no network and no money.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.finding import TABLE_SUFFIXES
from edge_heron.benchmarks.load import KNOWN_NAMES, load_benchmark
from edge_heron.files.paths import data_dir
from edge_heron.judge.outcomes import reference_fault, verdict_of
from edge_heron.judge.prompt import verdict_request
from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS
from edge_heron.records.judges import Judge
from edge_heron.records.questions import id_order
from edge_heron.records.runs import IMPORTED, SERVED, BenchmarkSource, Run
from edge_heron.remote.chat import Reply, cut_prompt, read_reply
from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.faults import RemoteError
from edge_heron.store import marks, runs, verdicts
from edge_heron.store.connection import Store, reading_rows
from edge_heron.store.housekeeping import drop_ownerless
from edge_heron.store.inputs import pictures_folder, run_inputs, save_inputs
from edge_heron.store.measurements import load_drift
from edge_heron.store.pending import prompt_subject
from edge_heron.store.questions import drop_unused_benchmark, load_questions, run_question
from edge_heron.store.retired import retire
from edge_heron.text.quantities import counted
from edge_heron.text.reasoning import split_reasoning
from edge_heron_models.catalogue import refuse_faulty
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_OLD_SERVED_LIMIT = 1024
_UNUSABLE = "unusable-"
"""Put before a key, so that no later run takes that answer from the cache."""


def repair(store: Store, version: int) -> list[str]:
    """`version` is the schema that the cache had. Returns what to tell the user."""
    with reading_rows(store.path):
        said = _repair_schema_3(store) if version <= 3 else []
        return said + (_repair_schema_1(store) if version == 1 else [])


def _repair_schema_1(store: Store) -> list[str]:
    """It stored a reply that held no text, for whatever reason, as an empty answer."""
    said = []
    for run in (run for run in runs.list_runs(store) if run.model.family == SERVED):
        if empty := [key for key, text in runs.answer_texts(store, run.name).items() if not text.strip()]:
            retire(store, run.name, empty, "the reply may have been a failure")
            said.append(
                f"{run.name}: retired {counted(len(empty), 'empty answer')}; run it again to ask anew"
            )
    return said


def _repair_schema_3(store: Store) -> list[str]:
    corrected = {
        "misread verdict": _reread_verdicts(store),
        "model-written reference": _reread_references(store),
        "answer": _reread_answers(store),
    }
    said = [
        f"Read the stored replies again, and corrected {counted(n, what)}"
        for what, n in corrected.items()
        if n
    ]
    _assume_pictures(store)
    for run in runs.list_runs(store):
        _find_source(store, run)
        _place_marks(store, run)
        for step in (
            _retire_faulty,
            _retire_gemma_pairs,
            _retire_calibrated,
            _retire_other_models,
            _state_served_limit,
        ):
            if done := step(store, run):
                said.append(f"{run.name}: {done}")
    store.db.execute("DELETE FROM marks WHERE overruled")  # those that have been placed
    for key in store.column("SELECT DISTINCT benchmark FROM rubrics"):
        drop_unused_benchmark(store, key)
    drop_ownerless(store)
    return said


def _assume_pictures(store: Store) -> None:
    """An import recorded no pictures. It was ranked with the runs that did, so it is about theirs."""
    inputs = [(run, run_inputs(store, run.name)) for run in runs.list_runs(store)]
    for run, own in inputs:
        seen = [each for other, each in inputs if other.benchmark == run.benchmark and each.pictures]
        if not own.pictures and seen and not any(seen[0].other_pictures(each.pictures) for each in seen):
            save_inputs(store, run.name, replace(own, folder=seen[0].folder, pictures=seen[0].pictures))


def _find_source(store: Store, run: Run) -> None:
    """Schema 1 recorded only the images' folder, and schema 3 not whether the user had named it."""
    inputs = run_inputs(store, run.name)
    folder = pictures_folder(store, run, inputs)
    source = inputs.source
    if source is None:
        source = _table_beside(folder, run) if folder else None
    elif (path := Path(source.path)).is_file() and path.suffix.lower() not in TABLE_SUFFIXES:
        source = None  # what a link pointed at, in the hub's cache
    elif inputs.folder and folder and not _is_its_own(folder, path):
        source = replace(source, images=inputs.folder)
    if source != inputs.source:
        save_inputs(store, run.name, replace(inputs, source=source))


def _table_beside(images: Path, run: Run) -> BenchmarkSource | None:
    for folder in (images, images.parent):
        if folder.name == run.benchmark_name and not (folder.name in KNOWN_NAMES and _is_ours(folder)):
            with suppress(EdgeHeronError, OSError):
                if source := load_benchmark(folder, images=False).source:
                    return replace(source, stamp="")
    return None


def _is_its_own(images: Path, source: Path) -> bool:
    folder = source.parent if source.suffix.lower() in TABLE_SUFFIXES else source
    usual = (folder, folder / "images", folder / "val2014", folder.parent / "images")
    return _is_ours(images) or images in usual


def _is_ours(folder: Path) -> bool:
    return folder.is_relative_to(data_dir().resolve() / "benchmarks")


def _place_marks(store: Store, run: Run) -> None:
    """A mark did not say which picture and reference it was given for. The run's own are assumed."""
    answers, pictures = runs.answer_texts(store, run.name), run_inputs(store, run.name).pictures
    for question in (q for q in load_questions(store, run.benchmark) if q.id in answers):
        answer = answers[question.id]
        subject = content_key(question.images, question.text, answer.strip(), question.highest_mark)
        old = f"{subject} {run.benchmark_name}"
        store.db.execute(
            "INSERT OR IGNORE INTO marks SELECT ?, points, 0 FROM marks WHERE subject = ?",
            [marks.mark_subject(run, question, answer, pictures), old],
        )
        store.db.execute("UPDATE marks SET overruled = 1 WHERE subject = ?", [old])


def _retire_faulty(store: Store, run: Run) -> str | None:
    files = run.model.files or {}
    try:
        refuse_faulty(run.model.source.partition(":")[0], files, files.values())
    except EdgeHeronError as fault:
        retire(store, run.name, runs.answer_texts(store, run.name), "the model is known to answer wrongly")
        return f"retired its answers, since {fault}"
    return None


def _retire_gemma_pairs(store: Store, run: Run) -> str | None:
    """Other pairs were seldom far from their sources, so their answers stand until they are run again."""
    names = [run.model.source, *(run.model.files or ())]
    if run.model.family != "gguf" or not any("gemma" in name.lower() for name in names):
        return None
    retire(store, run.name, runs.answer_texts(store, run.name), "its images were not resized as Gemma's are")
    return "retired its answers, since its images were not resized as Gemma's are; run it again"


def _retire_calibrated(store: Store, run: Run) -> str | None:
    """Only a sweep kept the evaluated images out of a calibration. The cache does not say which they were."""
    if run.model.calibration != run.benchmark_name.rsplit("-sample", 1)[0] or load_drift(store, run.name):
        return None
    retire(store, run.name, runs.answer_texts(store, run.name), "the model was calibrated on this benchmark")
    return "retired its answers, since it was calibrated on this benchmark; run it again for the other images"


def _retire_other_models(store: Store, run: Run) -> str | None:
    if run.model.family != SERVED:
        return None
    answers = runs.run_answers(store, run.name)
    models = {
        key: made.backend.decoder for key in sorted(answers, key=id_order) if (made := answers[key].generated)
    }
    first = next(iter(models.values()), None)
    others = [key for key, model in models.items() if model != first]
    retire(store, run.name, others, "another model gave the run's first answers")
    return f"retired {counted(len(others), 'answer')} that {first} did not give" if others else None


def _state_served_limit(store: Store, run: Run) -> str | None:
    """A run whose answers all ended within today's default would have been the same under it."""
    if run.model.family != SERVED or run.decoding.max_new_tokens:
        return None
    made = (answer.generated for answer in runs.run_answers(store, run.name).values())
    # Where the server did not count them, no token is shorter than a byte.
    lengths = (each.answer_tokens or len(each.text.encode()) for each in made if each)
    if all(length <= DEFAULT_MAX_NEW_TOKENS for length in lengths):
        return None
    runs.save_run(store, replace(run, decoding=replace(run.decoding, max_new_tokens=_OLD_SERVED_LIMIT)))
    return (
        f"its limit of {_OLD_SERVED_LIMIT} tokens is now stated; to resume it, give that as `max_new_tokens`"
    )


def _reread_verdicts(store: Store) -> int:
    """Returns how many it corrected, as do the next two."""
    corrected = 0
    for old in verdicts.readings(store):
        # With its answer gone, a quotation could not be told from the marks.
        if (reply := _reply(old.judge, old.verdict.raw)) and (subject := prompt_subject(store, old.prompt)):
            _, question, answer = subject
            request = verdict_request(old.judge, question, answer)
            fault = cut_prompt(Endpoint(old.judge.endpoint, None), request, reply)
            new = verdict_of(reply, (question.reference, split_reasoning(answer).reply), fault)
            if new.marks != old.verdict.marks:
                verdicts.correct_reading(store, old, new)
                corrected += 1
    return corrected


def _reread_references(store: Store) -> int:
    corrected = 0
    for judge, old in verdicts.written_references(store):
        if reply := _reply(judge, old.raw):
            text = None if reference_fault(reply) else reply.split.reply.strip()
            if text != old.text:
                verdicts.correct_reference(store, judge, old, text)
                corrected += 1
    return corrected


def _reread_answers(store: Store) -> int:
    """A model's reasoning is taken out of its answer. An imported answer is left as its file has it."""
    corrected = 0
    for run in (run for run in runs.list_runs(store) if run.fingerprint != IMPORTED):
        mute = []
        for key, answer in runs.run_answers(store, run.name).items():
            split = split_reasoning(answer.text)
            if not answer.generated or answer.generated.thought or split.reply == answer.text:
                continue
            corrected += 1
            if split.reply.strip():
                generated = replace(answer.generated, text=split.reply, thought=split.reasoning)
                fixed = runs.told_apart(store, replace(answer, text=split.reply, generated=generated))
            else:
                fixed = replace(answer, key=_UNUSABLE + answer.key)
                mute.append(key)
            runs.add_answer(store, run.name, run_question(store, run.name, key), fixed)
            runs.delete_unheld(store, [answer.key])
        retire(store, run.name, mute, "it holds only the model's reasoning")
    held = "SELECT answer FROM run_answers UNION SELECT answer FROM retired_answers"
    for row in store.query(f"SELECT key, text FROM answers WHERE key NOT IN ({held})"):
        if split_reasoning(row["text"]).reply != row["text"]:
            store.db.execute("UPDATE answers SET key = ? || key WHERE key = ?", [_UNUSABLE, row["key"]])
    return corrected


def _reply(judge: Judge, raw: str) -> Reply | None:
    try:
        return read_reply(Endpoint(judge.endpoint, None), raw)
    except RemoteError:
        return None
