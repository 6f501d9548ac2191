"""Syncing in the background, and what the status line says of it."""

import ipaddress
import os
import socket
import threading
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from edge_heron.events import Event, Judged, Link, Notice
from edge_heron.isolated import StoppedError
from edge_heron.judge.judges import Judge
from edge_heron.store.database import Store, open_store
from edge_heron.store.judges import any_default_judge
from edge_heron.store.pending import Tally, tally
from edge_heron.sync.options import SyncOptions
from edge_heron_models.errors import EdgeHeronError

if TYPE_CHECKING:
    from edge_heron.judge.money import Budget

_VIRTUAL_INTERFACES = ("docker", "br-", "veth", "virbr", "l4tbr", "vmnet")


class Syncer:
    def __init__(self, db: Path, options: SyncOptions) -> None:
        self._db, self.options = db, options
        self._stop: threading.Event | None = None
        self._budget: Budget | None = None  # outlives each watch, so that off and on does not renew the cap
        self.online: bool | None = None
        """Whether the judge answers; None while it is not being asked."""
        self.messages: deque[str | Exception] = deque()

    @property
    def configured(self) -> bool:
        given = (self.options.base_url, self.options.azure, self.options.api_key_env)
        return any(given) or any(os.environ.get(name) for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"))

    @property
    def on(self) -> bool:
        return self._stop is not None and not self._stop.is_set()

    def start(self) -> None:
        self.stop()
        self._stop = threading.Event()
        threading.Thread(target=self._watch, args=(self._stop,), daemon=True).start()

    def stop(self) -> None:
        if self._stop:
            self._stop.set()
        self.online = None

    def standing(self, store: Store) -> tuple[Judge | None, Tally]:
        if self.configured:
            from edge_heron.sync.choice import endpoint_of, settled_judge  # loads the SDK

            try:
                judge = settled_judge(store, endpoint_of(self.options), self.options)
            except EdgeHeronError:  # the watch reports it
                judge = None
        else:
            judge = any_default_judge(store)
        return judge, tally(store, judge)

    def _watch(self, stop: threading.Event) -> None:
        from edge_heron.judge.money import Budget
        from edge_heron.sync.watch import watch

        def listen(event: Event) -> None:
            if stop.is_set():
                if isinstance(event, Judged):
                    raise StoppedError("stopped")
            elif isinstance(event, Link | Judged):
                self.online = not isinstance(event, Link) or event.online
                if isinstance(event, Link) and "certificate" in event.reason:
                    self.messages.append(event.reason)
            elif isinstance(event, Notice) and not event.text.startswith(("Judge:", "No marks")):
                self.messages.append(event.text)

        self._budget = self._budget or Budget(self.options.max_cost)
        try:
            with open_store(self._db) as store:
                watch(store, self.options, stop, listen, probe=True, budget=self._budget)
        except StoppedError:
            pass
        except Exception as error:
            self.messages.append(error)
            self.online = None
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
