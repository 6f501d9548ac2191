"""A user who works at random, and keeps notes of what each cache should then hold.

The notes know nothing of keys, stamps or retirement: only who has been asked what, about which photo.
"""

import copy
import functools
import itertools
import random
import shutil
from dataclasses import dataclass, field

import pytest

from edge_heron import api
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.events import Started
from edge_heron.exchange.importing import read_import, store_import
from edge_heron.jobs import housekeeping
from edge_heron.jobs.marking import mark_answer
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.jobs.sweep.sweep import sweep
from edge_heron.store.database import open_copy, open_store
from edge_heron.store.merging import merge
from tests.support.data import write_rows
from tests.support.shop import COLOURS, Row, Shop, reply_as, says

NAMES = ("exp1", "exp10", "exp")


@dataclass
class NotedRun:
    kind: str
    model: str
    shop: int
    lineage: object = field(default_factory=itertools.count().__next__)
    asked: set = field(default_factory=set)
    """Each question and photo that it has answered."""


@dataclass
class Notes:
    runs: dict = field(default_factory=dict)
    marks: dict = field(default_factory=dict)
    """For each row and answer, the marks that stand."""
    overruled: set = field(default_factory=set)


def _refusal(command):
    try:
        command()
    except api.EdgeHeronError as error:
        return str(error)
    return None


class History:
    def __init__(self, seed, folder, server):
        self.chance, self.folder, self.server, self.steps = random.Random(seed), folder, server, []
        self.shops = [Shop(folder / city / "test") for city in ("tokyo", "osaka")]
        self.caches = {folder / "cache.db": Notes(), folder / "carried.db": Notes()}
        self.weights = [folder / "tokyo" / "tuned.gguf", folder / "osaka" / "tuned.gguf"]
        for number, path in enumerate(self.weights):
            path.write_text(f"weights {number}")
        self.served = "old"
        server.reply = lambda body: reply_as(self.served, body)

    def step(self):
        """Returns whether it was the user who changed files."""
        edits = {self.edit_reference: 3, self.edit_photo: 4, self.edit_rows: 2, self.edit_weights: 1}
        edits |= {self.edit_server: 1}
        commands = {self.run: 5, self.run_served: 3, self.import_: 3, self.sweep: 1, self.mark: 5}
        commands |= {self.carry: 2, self.merge: 3, self.rename: 1, self.remove: 2}
        choices = edits | commands if len(self.steps) > 1 else dict.fromkeys([self.run, self.import_], 1)
        (action,) = self.chance.choices(list(choices), list(choices.values()))
        self.db = self.chance.choices(list(self.caches), (3, 1))[0]
        self.notes, self.shop = self.caches[self.db], self.chance.choices((0, 1), (3, 1))[0]
        self.steps.append([action.__name__, self.db.name, self.shop])
        action()
        return action in edits

    def answers(self, run):
        """By row: what the run should show now."""
        rows = self.shops[run.shop].rows.values()
        return {r: says(run.model, r.photo, r.question) for r in rows if (r.question, r.photo) in run.asked}

    def _pick(self, choices):
        self.steps[-1].append(picked := self.chance.choice(list(choices)))
        return picked

    def edit_reference(self):
        shop = self.shops[self.shop]
        shop.edit(self._pick(shop.rows), reference=self._pick(COLOURS))

    def edit_photo(self):
        shop = self.shops[self.shop]
        shop.edit(self._pick(shop.rows), photo=self._pick(range(3)))

    def edit_rows(self):
        shop, number = self.shops[self.shop], self._pick(range(4))
        if number in shop.rows and len(shop.rows) > 2 and self._pick((True, False)):
            shop.drop(number)
        else:
            shop.put(Row(number, f"{number}は{self._pick(('何色', 'どの色'))}？", COLOURS[0], number))

    def edit_weights(self):
        self._pick(self.weights).write_text(f"weights {self._pick(range(3))}")

    def edit_server(self):
        self.served = self._pick(("old", "new"))

    def run(self):
        path = self._pick(self.weights)
        self._run(api.Model(path), "local", path.read_text())

    def run_served(self):
        self._run(api.Model("gpt-6-sol", base_url=self.server.base_url), "served", self.served)

    def _run(self, model, kind, weights):
        name, limit = self._pick((None, None, *NAMES)), self._pick((None, None, 2))
        take_over = self._pick((False, False, False, True)) and name is not None
        events, shop = [], self.shops[self.shop]
        rows = list(shop.rows.values())[:limit]
        options = {"name": name, "limit": limit, "replace": take_over, "on_event": events.append}
        refusal = _refusal(lambda: api.run(model, shop.folder, db=self.db, **options))
        name = name or next(event.run for event in events if isinstance(event, Started))
        if refusal:
            old = self.notes.runs[name]
            assert not take_over
            assert (old.kind, old.model, old.shop) != (kind, weights, self.shop), refusal
            if "now replies as" in refusal:  # it got as far as asking
                self._move(old)
            return
        old = self.notes.runs.get(name)
        if old and kind == old.kind == "served" and not take_over and old.model != weights:
            self._move(old)
            assert all(row in self.answers(old) for row in rows), "it blended two models"
        else:
            self._note(name, NotedRun(kind, weights, self.shop), rows, take_over)

    def _note(self, name, new, rows, take_over):
        old = self.notes.runs.get(name)
        is_same = old and (old.kind, old.model) == (new.kind, new.model) and self._is_alike(old.shop)
        if old and not take_over:
            assert is_same, f"{name} was taken over"
            assert old.shop == self.shop or name in NAMES, f"{name} moved to another benchmark unasked"
        if is_same and not (take_over and new.kind != "local"):
            self._move(old)
        else:
            self.notes.runs[name] = new
        self.notes.runs[name].asked |= {(row.question, row.photo) for row in rows}

    def _is_alike(self, shop):
        """A cache that has not seen an edit yet knows a run's benchmark as it was before."""
        return self.shops[self.shop].rows in self.shops[shop].editions

    def _move(self, run):
        """A run that the user names may go to an equal copy of its benchmark."""
        if run.shop != self.shop:
            assert self._is_alike(run.shop)
            run.shop, run.lineage = self.shop, NotedRun("", "", 0).lineage

    def import_(self):
        author, name, shop = self._pick(("甲", "乙")), self._pick(NAMES), self.shops[self.shop]
        old, rows = self.notes.runs.get(name), list(shop.rows.values())[: self._pick((None, 2))]
        take_over = self._pick((False, True)) or bool(old and old.kind == "imported" and old.model != author)
        given = [{"question_id": row.id, "text": says(author, row.photo, row.question)} for row in rows]
        path = write_rows(self.folder.with_name("answers.jsonl"), given)
        new = read_import(path, load_benchmark(shop.folder), name)
        with open_store(self.db) as store:
            refusal = _refusal(lambda: store_import(store, new, take_over))
        if refusal and "this very answer" in refusal:
            unanswered = {
                (str(r.id), says(author, r.photo, r.question))
                for r in rows
                if (r.question, r.photo) not in old.asked
            }
            assert unanswered & {
                (question[0], says(author, photo, question)) for question, photo in old.asked
            }
        elif refusal:
            assert not take_over
            assert (old.kind, old.shop) != ("imported", self.shop), refusal
        else:
            self._note(name, NotedRun("imported", author, self.shop), rows, take_over)

    def sweep(self):
        shop = self.shops[self.shop]
        with open_store(self.db) as store:
            found = sweep(list(map(str, self.weights)), load_benchmark(shop.folder), store, SweepOptions())
        for candidate in found.sweep.candidates:
            weights = next(path.read_text() for path in self.weights if str(path) == candidate.path)
            self._note(candidate.run, NotedRun("local", weights, self.shop), shop.rows.values(), False)
            answers = self.answers(self.notes.runs[candidate.run])
            right = sum(text == row.reference for row, text in answers.items())
            assert candidate.score == pytest.approx(100 * right / len(answers))

    def mark(self):
        answered = [(n, *pair) for n, run in self.notes.runs.items() for pair in self.answers(run).items()]
        if not answered:
            return
        (name, *key), mark = self._pick(answered), self._pick(("right", "right", "wrong", "wrong", "none"))
        with open_store(self.db) as store:
            mark_answer(store, name, str(key[0].id), mark)
        key = tuple(key)
        if len(standing := self.notes.marks.get(key, ())) > 1:
            self.notes.overruled |= {(key, each) for each in standing}
        self.notes.overruled -= {(key, mark)}
        self.notes.marks[key] = {mark} - {"none"}

    def carry(self):
        ours, carried = self.caches
        if ours.exists():
            shutil.copy(ours, carried)
            self.caches[carried] = copy.deepcopy(self.caches[ours])

    def merge(self):
        (path,) = self.caches.keys() - {self.db}
        if not path.exists():
            return
        ours, theirs = self.notes, self.caches[path]
        clash = any(ours.runs.get(name, run).lineage != run.lineage for name, run in theirs.runs.items())
        suffix = f"+{len(self.steps)}" if clash else ""
        with open_copy(path) as other, open_store(self.db) as store:
            conflicts = merge(store, other, suffix).conflicts
        for name, run in theirs.runs.items():
            ours.runs.setdefault(name + suffix, copy.deepcopy(run)).asked |= run.asked
        for key, marks in theirs.marks.items():
            ours.marks.setdefault(key, set()).update(m for m in marks if (key, m) not in ours.overruled)
        is_disputed = any(len(ours.marks[key]) > 1 for key, marks in theirs.marks.items() if marks)
        assert len(conflicts) == is_disputed, conflicts

    def rename(self):
        new = self._pick(NAMES)
        if name := self._act_on_run(functools.partial(housekeeping.rename, name=new), new in self.notes.runs):
            self.notes.runs[new] = self.notes.runs.pop(name)

    def remove(self):
        def remove(store, target):
            housekeeping.remove(store, housekeeping.plan_removal(store, target))

        if name := self._act_on_run(remove, False):
            del self.notes.runs[name]

    def _act_on_run(self, action, must_fail):
        name = self._pick([*self.notes.runs, *NAMES, "test", "xp1"])
        with open_store(self.db, create=False) as store:
            if name in self.notes.runs and not must_fail:
                action(store, housekeeping.find_whole(store, name))
                return name
            with pytest.raises(api.EdgeHeronError):
                action(store, housekeeping.find_whole(store, name))
        return None
