"""What the user can do with the run in view, and with the whole cache. Each waits for its dialog."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from textual.app import App
from textual.widgets import Input

from edge_heron.exchange.exporting import export_answers
from edge_heron.files.disk import write_whole
from edge_heron.jobs import housekeeping
from edge_heron.jobs.marking import unmarked, what_it_showed
from edge_heron.records.runs import Run
from edge_heron.reports.comparing import comparable_with
from edge_heron.reports.figures import tally_text
from edge_heron.reports.leaderboard import report
from edge_heron.reports.pictures import pictures_of
from edge_heron.reports.rows import answer_rows, as_csv
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs
from edge_heron.store.runs import list_runs
from edge_heron.text.escaping import escaped_json
from edge_heron.text.language import current_language, tr
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.screens.dialogs import Form, Note, YesOrNo, field
from edge_heron_tui.screens.marking import Marking
from edge_heron_tui.session import Session
from edge_heron_tui.widgets.option_row import OptionRow
from edge_heron_tui.widgets.path_input import PathInput
from edge_heron_tui.widgets.text import prose


class RunActions:
    def __init__(self, app: App[None], session: Session) -> None:
        self._ask, self._session, self._read = app.push_screen_wait, session, session.cache.read

    async def mark_unclear(self) -> None:
        await self.mark(only_unclear=True)

    async def mark(self, only_unclear: bool = False) -> None:
        """Mixed with the run beside it, or else with all that are like it, so that the marking is blind."""
        run, beside = await self._run(), self._session.beside

        def alike(store: Store) -> list[Run]:
            others = comparable_with(store, run, list_runs(store))
            return [run, *([other for other in others if other.name == beside] or others)]

        answers, pictures = await self._read(
            lambda store: (unmarked(store, alike(store)), pictures_of(store, run))
        )
        if only_unclear and not (answers := [each for each in answers if each.is_unclear]):
            raise EdgeHeronError(tr("No answer here is unclear."))
        if not answers:
            raise EdgeHeronError(tr("There is no answer left to mark."))
        marking = Marking(self._session, answers, pictures)
        await self._ask(marking)
        if marking.given:
            entries = await self._read(lambda store: report(store, [each.name for each in alike(store)]))
            scores = [f"{e.name}: {tally_text(e)}" for e in entries if e.by_rule]
            lines = [*what_it_showed(marking.given), *([""] if scores else []), *scores]
            await self._ask(Note(tr("What your marks showed"), prose("\n".join(lines))))

    async def export(self) -> None:
        run = await self._run()

        def write(store: Store, path: Path) -> None:
            if path.suffix.lower() == ".csv":
                (current,) = current_runs(store, [run.name])
                text = as_csv(list(answer_rows(store, current)))
            else:
                text = "".join(escaped_json(row) + "\n" for row in export_answers(store, run.name))
            write_whole(path, text)

        about = tr(
            "The answers of {run}: .jsonl in Heron-Bench's format, or .csv with their scores.", run=run.name
        )
        fields = {tr("File"): PathInput(value=re.sub(r"[^\w.@-]+", "-", run.name) + ".jsonl")}
        path = await self._ask(Form(tr("Export"), about, fields, lambda name: _file(name, ".jsonl", ".csv")))
        if path:
            await self._write(path, lambda store: write(store, path))

    async def page(self) -> None:
        from edge_heron.reports.page import write_page

        def accept(name: str, lang: str) -> tuple[Path, str]:
            return _file(name, ".html", ".htm"), lang

        fields: dict[str, Input | OptionRow] = {
            tr("File"): PathInput(value="report.html"),
            tr("Language"): OptionRow({"en": "English", "ja": "日本語"}, current_language()),
        }
        about = tr(
            "One file that works offline, with the decision, the charts, and every picture and answer."
        )
        if chosen := await self._ask(Form(tr("Write the page"), about, fields, accept)):
            path, lang = chosen
            await self._write(path, lambda store: write_page(path, store, report(store), lang=lang))

    async def rename(self) -> None:
        run = await self._run()
        name = await self._ask(Form(tr("Rename"), run.name, {tr("New name"): field(run.name)}, str))
        if name and name != run.name:
            await self._read(lambda store: housekeeping.rename(store, run, name))
            self._session.run = name

    async def remove(self) -> None:
        run = await self._run()
        removal = await self._read(lambda store: housekeeping.plan_removal(store, run))
        if await self._ask(YesOrNo(tr("Remove"), removal.description, safe=True)):
            await self._read(lambda store: housekeeping.remove(store, removal))
            self._session.toasts.say(tr("Removed {run}", run=run.name))

    async def _run(self) -> Run:
        if not (runs := await self._read(list_runs)):
            raise EdgeHeronError(tr("No runs yet. Press 1 to start one."))
        return next((run for run in runs if run.name == self._session.run), runs[0])

    async def _write(self, path: Path, write: Callable[[Store], None]) -> None:
        question = YesOrNo(tr("Replace"), tr("{path} exists. Replace it?", path=path), safe=True)
        if not path.exists() or bool(await self._ask(question)):
            await self._read(write)
            self._session.toasts.say(tr("Wrote {path}", path=path))


def _file(name: str, *suffixes: str) -> Path:
    if not name.lower().endswith(suffixes):
        raise ValueError(tr("Give a name that ends in {one} or {other}.", one=suffixes[0], other=suffixes[1]))
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
