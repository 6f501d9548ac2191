"""Syncing in the background, and what the status line says of it."""

import ipaddress
import os
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from rich.text import Text
from textual.app import App
from textual.message import Message

from edge_heron.events import Connectivity, Event, Judged, Notice
from edge_heron.jobs.child import JobStoppedError
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.store.connection import Store
from edge_heron.store.database import open_store
from edge_heron.store.judges import any_default_judge
from edge_heron.store.pending import Tally, judged_by_others, tally
from edge_heron.text.escaping import escaped_line
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.threads import in_thread
from edge_heron_tui.widgets.text import Line

if TYPE_CHECKING:
    from edge_heron.remote.money import Budget

_ON_THE_STATUS_LINE = ("judge", "unmarked")
_VIRTUAL_INTERFACES = ("docker", "br-", "veth", "virbr", "l4tbr", "vmnet")


@dataclass
class SyncUpdate(Message):
    """Something for the status line, and perhaps for the user."""

    warning: str | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class Standing:
    judge: str | None
    counts: Tally
    by_others: int
    """Pending for this judge, and marked by another."""


class BackgroundSync:
    def __init__(self, app: App[None], db: Path, options: SyncOptions) -> None:
        self._app, self._db, self.options = app, db, options
        self._stop: threading.Event | None = None
        self._budget: Budget | None = None  # outlives each watch, so that off and on does not renew the cap
        self.online: bool | None = None
        """Whether the judge answered when it was last asked."""

    @property
    def configured(self) -> bool:
        given = (self.options.base_url, self.options.azure, self.options.api_key_env)
        return any(given) or any(os.environ.get(name) for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"))

    @property
    def on(self) -> bool:
        return self._stop is not None and not self._stop.is_set()

    def start(self) -> None:
        self.stop()
        self.online = None
        self._stop = threading.Event()
        self._app.run_worker(in_thread(partial(self._watch, self._stop)), group="sync")

    def stop(self) -> None:
        if self._stop:
            self._stop.set()

    def standing(self, store: Store) -> Standing:
        if self.configured:
            from edge_heron.jobs.sync.choice import endpoint_of, settled_judge  # loads the SDK

            try:
                judge = settled_judge(store, endpoint_of(self.options), self.options)
            except EdgeHeronError:  # the watch reports it
                judge = None
        else:
            judge = any_default_judge(store)
        return Standing(judge.name if judge else None, tally(store, judge), judged_by_others(store, judge))

    def _watch(self, stop: threading.Event) -> None:
        from edge_heron.jobs.sync.watch import watch
        from edge_heron.remote.money import Budget

        def listen(event: Event) -> None:
            if stop.is_set():
                if isinstance(event, Judged):
                    raise JobStoppedError("stopped")
            elif isinstance(event, Connectivity):
                self.online = event.online
                self._app.post_message(SyncUpdate(event.reason if event.needs_attention else None))
            elif isinstance(event, Notice) and event.topic not in _ON_THE_STATUS_LINE:
                self._app.post_message(SyncUpdate(event.text))

        self._budget = self._budget or Budget(self.options.max_cost)
        try:
            with open_store(self._db) as store:
                watch(store, self.options, stop, listen, probe=True, budget=self._budget)
        except JobStoppedError:
            pass
        except Exception as error:
            stop.set()
            with suppress(RuntimeError):  # the app has closed its event loop
                self._app.post_message(SyncUpdate(error=error))
        finally:
            stop.set()


def has_network() -> bool:
    """Whether an interface is up with an address. With no judge to ask, nothing is sent to find out more."""
    states = psutil.net_if_stats()
    for name, addresses in psutil.net_if_addrs().items():
        if name in states and states[name].isup and not name.startswith(_VIRTUAL_INTERFACES):
            for entry in (entry for entry in addresses if entry.family in (socket.AF_INET, socket.AF_INET6)):
                address = ipaddress.ip_address(entry.address.partition("%")[0])
                if not (address.is_loopback or address.is_link_local):
                    return True
    return False


class StatusLine(Line):
    def report(self, sync: BackgroundSync, standing: Standing) -> None:
        """Online is said only of a judge that has answered."""
        text, counts = Text(no_wrap=True, overflow="ellipsis"), standing.counts
        if sync.online is not None:
            text.append(*((tr("● online"), "green") if sync.online else (tr("○ offline"), "red")))
        elif sync.on:
            text.append(tr("◌ checking"), "yellow")
        else:
            text.append(tr("● network") if has_network() else tr("○ no network"), "dim")
        # With no judge to wait for, any judge's marks count, as they do in the rows.
        others = 0 if sync.configured else standing.by_others
        pending, judged = counts.pending - others, counts.judged + others
        text.append("  " + tr("{pending:,} pending, {judged:,} judged", pending=pending, judged=judged))
        if standing.by_others != others:
            text.append(" " + tr("({n:,} by other judges)", n=standing.by_others))
        text.append(tr(", "))
        text.append(tr("{n:,} failed", n=counts.failed), "red" if counts.failed else "")
        text.append(tr(", ") + f"${counts.cost_usd:,.2f}  ")
        if not sync.on:
            state = tr("sync off: press s") if sync.configured else tr("no judge: press s")
            text.append(state if pending or sync.configured else "", "yellow" if pending else "dim")
        else:
            cap = tr("sync on, cap ${cap:g}", cap=sync.options.max_cost)
            text.append(escaped_line(tr(", ").join(filter(None, (cap, standing.judge)))), "dim")
        self.show(text)
