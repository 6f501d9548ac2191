"""Seeded trials of `sync` under kills, dropped links, odd replies, rate limits and concurrent commands.

python -m perf.sync_trials [TRIALS [FIRST_SEED]]

Each command is the real command line, forked from this warm process, with its pauses shortened. A seed fixes
the commands, the kinds of trouble and the signals; the order of concurrent requests is left to the machine.
"""

import gc
import io
import json
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from edge_heron.cli.main import cli
from edge_heron.cli.main import main as command_line
from edge_heron.jobs.sync import batches, watch
from edge_heron.remote import retry
from edge_heron.store import judges, verdicts
from edge_heron.store.database import open_store
from perf import billing_judge
from perf.billing_judge import Account, BillingJudge

QUESTIONS = 5
"""The last has no reference, so the judge must write one."""
_STATUSES = (0, 1, 75, 130, -signal.SIGKILL, -signal.SIGTERM)
_CRASHED = 99
_LONGEST_TRIAL_S = 60
_WATCH_IDLE_S = 0.05


@dataclass
class Command:
    key: str
    arguments: list[object]
    cap_usd: float = 0.0
    concurrency: int = 0
    signal_number: int | None = None
    requests_to_signal: int = 0
    may_lose: bool = False
    """It was killed, or may have given up on a reply that was only slow."""
    process: BaseProcess | None = None

    def send(self, number: int) -> None:
        if self.process and self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, number)
            self.may_lose |= number == signal.SIGKILL


class Trials:
    def __init__(self, folder: Path, judge: BillingJudge) -> None:
        self._folder, self._judge, self._db = folder, judge, folder / "cache.db"
        self._sync: list[object] = ["sync", "--judge", "gpt-4o", "--base-url", judge.url]
        self.met: Counter[str] = Counter()
        retry.FIRST_PAUSE_S, batches.SETTLE_S = 0.001, 0.02
        watch.POLL_S = watch.OUTAGE_PAUSE_S = watch.LONGEST_OFFLINE_PAUSE_S = 0.005
        rows = [f"{n},{n}.png,質問{n},文脈{n},{'正解' * (n < QUESTIONS - 1)}\n" for n in range(QUESTIONS)]
        (folder / "questions.csv").write_text(
            "id,image,question,context,reference\n" + "".join(rows), "utf-8"
        )
        (folder / "answers").mkdir()
        for name, first in (("a", 0), ("b", QUESTIONS)):
            answers = [{"question_id": n, "text": f"答え{first + n}\n10 10"} for n in range(QUESTIONS)]
            (folder / "answers" / f"{name}.jsonl").write_text(
                "".join(json.dumps(row) + "\n" for row in answers)
            )
        self._here(self._import("a"))
        shutil.copy(self._db, folder / "clean.db")
        for arguments in ([*self._sync, "--batch"], self._sync, *self._others()):
            self._here(arguments)  # to load and build all that the forks will need
        gc.freeze()

    def run(self, seed: int) -> list[str]:
        """What went wrong."""
        chance = random.Random(seed)
        shutil.copy(self._folder / "clean.db", self._db)
        kinds = chance.sample((*billing_judge.ODD_REPLIES, *billing_judge.FAULTS), chance.randint(1, 4))
        kinds += [billing_judge.RATE_LIMIT] * (2 * (chance.random() < 0.4))
        kinds += [billing_judge.HANG] * (chance.random() < 0.01)
        account = Account(random.Random(seed), tuple(kinds), chance.choice((0.2, 0.5, 0.9)))
        self._judge.account = account
        commands = [self._a_sync(chance, f"key-{n}", kinds) for n in range(chance.choice((1, 1, 2)))]
        others = self._others()
        commands += [Command("other", each) for each in chance.sample(others, chance.choice((0, 0, 1, 1, 2)))]
        faults = list(self._together(commands))
        before = self._rows("SELECT * FROM verdicts")
        account.rate = 0
        for _ in range(3):  # an open batch may end the first with its own fault
            if (status := self._here([*self._sync, "--retry-failed"])) == 0:
                break
        faults += [f"a calm sync exits {status}"] if status else []
        faults += [] if set(before) <= set(self._rows("SELECT * FROM verdicts")) else ["a verdict vanished"]
        self.met += account.met
        return [*faults, *self._audit(account, commands)]

    def _a_sync(self, chance: random.Random, key: str, kinds: list[str]) -> Command:
        cap, concurrency = chance.choice((0.02, 0.03, 0.05, 0.08, 5)), chance.randint(1, 4)
        mode = chance.choice(([], [], [], ["--batch"], ["--watch"], ["--retry-failed"]))
        hangs = billing_judge.HANG in kinds
        options = ["--max-cost", cap, "--concurrency", concurrency, "--timeout", 1 if hangs else 30, *mode]
        number = chance.choice((None, None, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT))
        return Command(key, [*self._sync, *options], cap, concurrency, number, chance.randint(1, 9), hangs)

    def _together(self, commands: list[Command]) -> Iterator[str]:
        by_key, heard = {command.key: command for command in commands}, dict[str, float]()

        def on_request(key: str) -> None:
            if command := by_key.get(key):
                heard[key] = time.monotonic()
                command.requests_to_signal -= 1
                if command.signal_number and command.requests_to_signal == 0:
                    time.sleep(self._judge.account.chance.uniform(0, 0.004))  # to land as a reply is stored
                    command.send(command.signal_number)
                    self.met[signal.Signals(command.signal_number).name] += 1

        self._judge.account.on_request, start = on_request, time.monotonic()
        processes = []
        for command in commands:
            command.process = multiprocessing.get_context("fork").Process(target=self._child, args=(command,))
            command.process.start()
            processes.append(command.process)
        watches = [command for command in commands if "--watch" in command.arguments]
        self.met.update({"commands": len(commands), "watches": len(watches), "concurrent": len(commands) > 1})
        while alive := [process.sentinel for process in processes if process.is_alive()]:
            if self._judge.socket in wait([self._judge.socket, *alive], 0.02):
                self._judge.handle_request()
            now = time.monotonic()
            for command in [c for c in watches if now > heard.get(c.key, start + 0.3) + _WATCH_IDLE_S]:
                watches.remove(command)
                if not command.signal_number or command.requests_to_signal > 0:
                    command.signal_number = None  # a second signal would end it at once
                    command.send(signal.SIGTERM)
            if now > start + _LONGEST_TRIAL_S:
                yield "a command never ended"
                for command in commands:
                    command.send(signal.SIGKILL)
                start = now
        while wait([self._judge.socket], 0):  # what a killed command had already sent is billed too
            self._judge.handle_request()
        self._judge.hang_up()
        for command, process in zip(commands, processes, strict=True):
            if process.exitcode not in (_STATUSES if command.concurrency else (0,)):
                yield f"{command.arguments[0]} exits {process.exitcode}"

    def _child(self, command: Command) -> None:
        os.environ["OPENAI_API_KEY"] = command.key
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.argv = ["edge-heron", *map(str, command.arguments), "--db", str(self._db)]
        sys.stdout = sys.stderr = io.StringIO()
        try:
            command_line()
        except SystemExit as ending:
            os._exit(int(ending.code or 0))
        except KeyboardInterrupt:
            os._exit(130)
        except BaseException as error:
            print(repr(error), file=sys.__stderr__)
            os._exit(_CRASHED)

    def _here(self, arguments: Sequence[object]) -> int:
        """Runs a command in this process, with the judge on a thread that has ended before the next fork."""
        os.environ["OPENAI_API_KEY"] = "calm"
        reader, writer = multiprocessing.Pipe(duplex=False)

        def serve() -> None:
            while reader not in wait([self._judge.socket, reader]):
                self._judge.handle_request()

        server = threading.Thread(target=serve)
        server.start()
        with reader, writer, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            try:
                return int(
                    cli.main([*map(str, arguments), "--db", str(self._db)], standalone_mode=False) or 0
                )
            finally:
                writer.send(None)
                server.join()

    def _audit(self, account: Account, commands: list[Command]) -> Iterator[str]:
        marked = self._rows("SELECT prompt, raw FROM verdicts WHERE status = 'marked'")
        written = self._rows("SELECT text, raw FROM written_references")
        kept = {json.loads(raw)["id"] for _, raw in (*marked, *written)}
        if len({prompt for prompt, _ in marked}) < len(marked):
            yield "an answer has two verdicts"
        if [text for text, _ in written] != [billing_judge.REFERENCE] or kept - set(account.delivered):
            yield "a reply that holds no marks or reference was taken for one"
        lost = Counter(key for reply, key in account.delivered.items() if reply not in kept)
        for command in commands:
            if (bill := account.bills.get(command.key, 0)) > command.cap_usd:
                yield f"${bill:.4f} was billed under a cap of ${command.cap_usd}"
            self.met["over half of the cap"] += bill > command.cap_usd / 2
            if (count := lost.pop(command.key, 0)) > command.concurrency * command.may_lose:
                yield f"{count} paid replies were lost, or paid for twice"
            self.met["replies in flight at a kill"] += count
        yield from (
            f"{count} replies of a {key} sync were lost, or paid for twice" for key, count in lost.items()
        )
        with open_store(self._db) as store:
            (judge,) = judges.list_judges(store).values()
            imported = any(command.arguments[0] == "import" for command in commands)
            for run, first in (("a", 0), ("b", QUESTIONS))[: 1 + imported]:
                found = verdicts.run_verdicts(store, run).get(judge, {})
                marks = {key: v.marks and (v.marks.reference, v.marks.answer) for key, v in found.items()}
                if marks != {n: billing_judge.true_marks(first + n) for n in range(QUESTIONS)}:
                    yield f"the run {run} has the marks {marks}"
            recorded, billed = judges.judge_cost(store, judge), sum(account.bills.values())
        unstated = {"no usage", "zero usage", *billing_judge.FAULTS} - {"500", "400", "error in 200"}
        if not any(command.may_lose for command in commands) and not unstated & set(account.met):
            self.met["bills checked to the cent"] += 1
            if abs(recorded - billed) > 1e-9:
                yield f"${billed:.5f} was billed, and ${recorded:.5f} recorded"

    def _others(self) -> list[list[object]]:
        return [
            self._import("b"),
            ["report", "--json"],
            ["refresh"],
            ["merge", self._folder / "clean.db"],
        ]

    def _import(self, name: str) -> list[object]:
        return ["import", self._folder / "answers" / f"{name}.jsonl", "--bench", self._folder, "--name", name]

    def _rows(self, sql: str) -> list[tuple[str, ...]]:
        with closing(sqlite3.connect(self._db)) as connection:
            return connection.execute(sql).fetchall()


def main(count: int = 2000, first: int = 0) -> int:
    start, failed = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as scratch, BillingJudge() as judge:
        trials = Trials(Path(scratch), judge)
        for seed in range(first, first + count):
            if faults := trials.run(seed):
                failed += 1
                print(f"seed {seed}: {'; '.join(faults)}", file=sys.stderr)
    figures = {"trials": count, "failed": failed, "seconds": round(time.monotonic() - start)}
    print(json.dumps(figures | {"cpu_seconds": round(sum(os.times()[:4])), "met": trials.met}, indent=2))
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
