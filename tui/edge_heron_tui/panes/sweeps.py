"""A sweep's decision, its candidates and its plots; and packaging or serving one of them."""

import math
import re
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.geometry import Region
from textual.widgets import Static

from edge_heron.events import Notice
from edge_heron.files.paths import default_cache, free_name
from edge_heron.jobs.child import JobStoppedError
from edge_heron.records.sweeps import COLUMNS, Candidate
from edge_heron.reports.charts import sweep_dots
from edge_heron.reports.leaderboard import report
from edge_heron.reports.sweep_tables import card_lines, columns_of, letters, marked, sweep_notes, sweep_title
from edge_heron.reports.sweeps import Sweep, sweeps
from edge_heron.reports.tables import line, table
from edge_heron.store.connection import Store
from edge_heron.store.sweeps import list_sweeps
from edge_heron.text.escaping import pasteable
from edge_heron.text.language import current_language, phrase, tr, translated
from edge_heron_tui.model_job import Ended, JobEvent, ModelJob
from edge_heron_tui.panes.pane import ReadRun, titled
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.screens.help import Help
from edge_heron_tui.widgets.charts import Plot
from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.table_list import TableList
from edge_heron_tui.widgets.text import Line, prose
from edge_heron_tui.work import serve_package, write_package

_ORDERS = ["model", *(name for name, column in COLUMNS.items() if column.table == "main")]


def _rank(order: str, candidate: Candidate) -> float:
    """The best first, and those with no figure last."""
    if order not in COLUMNS:
        return 0
    if (value := getattr(candidate, order)) is None or (order == "bytes" and not value):
        return math.inf
    return float(-value if COLUMNS[order].unit in ("score", "share") else value)


def _all_sweeps(store: Store) -> dict[str, Sweep]:
    return sweeps(store, report(store, brief=True)) if list_sweeps(store) else {}


class SweepsPane(WorkingPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "read", phrase("Read")),
        Binding("p", "ship(False)", phrase("Package"), tooltip=phrase("Write this candidate's package")),
        Binding("S", "ship(True)", phrase("Serve"), tooltip=phrase("Package this candidate, and serve it")),
        Binding("c", "copy", phrase("Copy"), tooltip=phrase("Copy the command that serves it")),
        Binding("d", "differing", phrase("Differ"), tooltip=phrase("Read where the best two differ")),
        Binding(
            "o", "order", phrase("Order"), show=False, tooltip=phrase("Sort the table by the next column")
        ),
        Binding("v", "earlier", phrase("Earlier"), tooltip=phrase("Show an earlier sweep")),
    ]
    LEGEND: ClassVar[Help] = (
        ("Enter", phrase("Read this candidate's answers, the worst first.")),
        ("p", phrase("Write its package, into a new folder where you started edge-heron.")),
        ("S  c", phrase("Serve that package until you press x; or copy the command that does.")),
        ("d  o  v", phrase("Read where the best two differ; sort the table; show an earlier sweep.")),
        ("←  ×", phrase("The sweep's choice; a candidate that another beats on every count.")),
        ("(70–84)", phrase("The score's 95 % interval, which the plots draw as │.")),
        ("KL", phrase("How far its answers drift from the original model's. 0 is not at all.")),
    )
    quiet_topics = ("check", "serving")

    def compose(self) -> ComposeResult:
        self._sweeps, self._at, self._order = dict[str, Sweep](), 0, 0
        self._ordered: list[Candidate] = []
        self._packages: dict[tuple[str, str], Path] = {}
        """Those written since the start, by run and card."""
        self.url, self._outcome = "", ""
        self._card, self._notes = titled(Static(), tr("Decision")), titled(Static(), tr("Details"))
        self.table, self._command, self._state = (
            titled(TableList(), tr("Candidates")),
            Static(),
            Line(classes="line"),
        )
        self._plots = [titled(Plot(), "") for column in COLUMNS.values() if column.axis]
        self._plot_row = Horizontal(*self._plots, classes="plots")
        self._page = VerticalScroll(self._card, self.table, self._command, self._plot_row, self._notes)
        yield self._page
        yield self._state

    @property
    def sweep(self) -> Sweep | None:
        return list(self._sweeps.values())[-1 - self._at % len(self._sweeps)] if self._sweeps else None

    @property
    def candidate(self) -> Candidate | None:
        """The one under the cursor, if it has answered."""
        found = self._ordered[self.table.rows.cursor] if self._ordered else None
        return found if found and found.run and found.fingerprint else None

    def enter(self) -> None:
        (self.table.rows if self.sweep else self._page).focus(scroll_visible=False)

    async def reload(self) -> None:
        before, found = self.sweep, await self.session.cache.read(_all_sweeps)
        self._sweeps, self._at = found, self._at if list(found) == list(self._sweeps) else 0
        is_new = (before and before.card) != (self.sweep and self.sweep.card)
        self._show(None if is_new else self.candidate)
        if before is None and self.has_focus_within:
            self.enter()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("read", "ship", "copy", "differing"):  # while a run is at work, p pauses that
            return self.candidate is not None and not (action == "ship" and self.session.active_job)
        return len(self._sweeps) >= {"earlier": 2, "order": 1}.get(action, 0)

    def action_order(self) -> None:
        assert self.sweep is not None
        shown = columns_of(self.sweep, "main")
        self._order = (self._order + 1) % len(_ORDERS)
        while self._order and COLUMNS[_ORDERS[self._order]].heading not in shown:
            self._order = (self._order + 1) % len(_ORDERS)
        self._show(self.candidate)

    def action_earlier(self) -> None:
        self._at += 1
        self._show(None)

    def action_read(self) -> None:
        assert self.candidate is not None
        self.post_message(ReadRun(self.candidate.run))

    def action_differing(self) -> None:
        """Beside the best of another model."""
        first = self.candidate
        assert first is not None
        rivals = (c for c in self._ordered if c.run and c is not first)
        rival = min(rivals, key=lambda c: (c.model == first.model, -(c.score or 0)), default=None)
        self.post_message(ReadRun(first.run, rival.run if rival else None))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(" && ".join(self._commands()))
        self.session.toasts.say(
            tr("Copied, if this terminal allows that. The command is also shown under the table.")
        )

    def action_ship(self, and_serve: bool) -> None:
        assert self.candidate is not None
        run, key, folder = self.candidate.run, self._package_key(), self._folder()
        launch, lang = self.session.launch, current_language()
        device = replace(launch.settings, tiling=True)

        def work(job: ModelJob) -> Path:
            if not folder.exists():
                self._packages[key] = job.in_child(write_package, run, folder, launch.db, device, lang)
            if and_serve:
                job.in_child(serve_package, replace(device, name=folder))
            return folder

        self.launch(work, self.app.refresh_bindings)

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Notice) and event.topic == "serving":
            self.url = event.text.rpartition(" ")[2]
            self._show_command()
        elif isinstance(event, Ended):
            if self.url or isinstance(event.error, JobStoppedError):
                self._outcome = tr("Stopped.")
            elif event.error is None:
                self._outcome = tr("Wrote {path}. Copy that folder to the device.", path=event.result.name)
            if event.error and not isinstance(event.error, JobStoppedError):
                self._outcome = self.session.toasts.error(event.error)
            self.url = ""
            self._show_command()

    def redraw(self) -> None:
        if self.url:
            self._state.show(line(tr("Serving at {url}; x stops it.", url=self.url), "bold green"))
        else:
            self._state.show(line((self.activity or tr("Working")) if self.active_job else self._outcome))

    def _package_key(self) -> tuple[str, str]:
        assert self.sweep is not None
        assert self.candidate is not None
        return self.candidate.run, repr(self.sweep.card)

    def _folder(self) -> Path:
        """The candidate's package, or a name for it that is free."""
        assert self.sweep is not None
        made = self._packages.get(self._package_key())
        name = re.sub(r"[^\w.-]+", "-", self.sweep.benchmark).strip(".-") + "-package"
        return made if made and made.exists() else free_name(Path(name).absolute())

    def _commands(self) -> list[str]:
        if self.candidate is None:
            return []
        folder, db = self._folder(), self.session.launch.db
        package = [
            "package",
            self.candidate.run,
            "--out",
            folder.name,
            *(["--db", str(db)] if db != default_cache() else []),
        ]
        steps = [*([] if folder.exists() else [package]), ["serve", "--model", folder.name]]
        return [pasteable(shlex.join(["edge-heron", *step])) for step in steps]

    def _show_command(self) -> None:
        self._command.update(Text("\n".join(self._commands()), "dim", overflow="fold"))
        self.app.refresh_bindings()

    @on(RowList.Moved)
    def _moved(self) -> None:
        self._show_command()
        self.session.run = self.candidate.run if self.candidate else self.session.run
        row = self.table.virtual_region.y + 2 + self.table.rows.cursor
        self._page.scroll_to_region(Region(0, row, 1, 2), animate=False)

    def _show(self, under_cursor: Candidate | None) -> None:
        sweep, order = self.sweep, _ORDERS[self._order]
        self.table.display = self._plot_row.display = self._notes.display = sweep is not None
        self._ordered = sorted(sweep.candidates, key=partial(_rank, order)) if sweep else []
        if sweep is None:
            self._card.update(
                prose(
                    tr(
                        "No sweep yet. A sweep tries several models and quantizations, and says which to "
                        "ship.\n\n"
                        "Under Start (1), tick the models with Space, choose a benchmark, and press w."
                    )
                )
            )
            self._show_command()
            return
        labels = {
            c.name: Text(letter, "bold green" if c is sweep.choice else "bold")
            for c, letter in zip(sweep.candidates, letters(sweep), strict=True)
        }
        brief = replace(sweep.card, subject="", conditions={}, comparisons=sweep.card.comparisons[:1])
        self._card.update(Group(*(prose(each.plain, str(each.style)) for each in card_lines(brief))))
        self._show_table(sweep, labels, under_cursor.run if under_cursor else sweep.card.run)
        self.session.run = self.candidate.run if self.candidate else self.session.run
        by_run = {c.run: labels[c.name] for c in sweep.candidates}
        for plot, (title, dots) in zip(self._plots, sweep_dots(sweep.candidates).items(), strict=True):
            plot.show(title, dots, by_run)
        timing = columns_of(sweep, "timing")
        rows = ([f"{labels[c.name]} {c.name}", *(cell(c) for cell in timing.values())] for c in self._ordered)
        conditions = (
            tr("{name}: {value}", name=name, value=text) for name, text in sweep.card.conditions.items()
        )
        notes = (*sweep.card.comparisons[1:], sweep.card.subject, *conditions, *sweep_notes(sweep))
        timings = table([tr("seconds"), *map(translated, timing)], rows)
        self._notes.update(Group(*(prose(note, "dim") for note in notes), Text(), timings))
        self._show_command()

    def _show_table(self, sweep: Sweep, labels: dict[str, Text], run: str | None) -> None:
        shown = columns_of(sweep, "main")
        sorted_by = COLUMNS[_ORDERS[self._order]].heading if self._order else None
        headings = [
            tr("candidate"),
            *(translated(name) + (" ▾" if name == sorted_by else "") for name in shown),
        ]
        rows = []
        for c in self._ordered:
            texts = (f"{labels[c.name]} {marked(sweep, c)}", *(cell(c) for cell in shown.values()))
            rows.append(
                [line(t, "bold green" if c is sweep.choice else "dim" if c.excluded else "") for t in texts]
            )
        cursor = next((n for n, c in enumerate(self._ordered) if c.run == run), 0)
        self.table.show(list(map(Text, headings)), rows, cursor)
        self.table.border_title = line(sweep_title(sweep))
