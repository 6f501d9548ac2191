"""Nothing is sent to a judge until the user has agreed, once for each cache and judge."""

from dataclasses import replace
from functools import partial

from textual.app import App

from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.store.database import open_store
from edge_heron.text.quantities import counted
from edge_heron_models.hashing import content_key
from edge_heron_tui.background_sync import BackgroundSync
from edge_heron_tui.launch import Launch
from edge_heron_tui.preferences import load_preferences, remember
from edge_heron_tui.screens.dialogs import Form, YesOrNo, field
from edge_heron_tui.threads import in_thread


class Consent:
    def __init__(self, app: App[None], launch: Launch, sync: BackgroundSync) -> None:
        self._app, self._launch, self._sync = app, launch, sync
        self.due = False
        """The user is to be asked, as soon as there is something to send."""

    async def at_start(self) -> None:
        if self._sync.configured and self._launch.sync_at_start:
            reply = self._launch.sync_unasked or load_preferences().sync.get(await in_thread(self._key))
            self.due = reply is None
            if reply:
                self._sync.start()

    async def toggle(self) -> None:
        if self._sync.on:
            self._sync.stop()
        elif self._sync.configured:
            await self.ask()
        else:
            await self.change_judge()

    async def ask(self) -> None:
        self.due, key = False, await in_thread(self._key)
        reply: bool | None = self._launch.sync_unasked or load_preferences().sync.get(key)
        if not reply:
            question = await in_thread(self._question)
            reply = await self._app.push_screen_wait(YesOrNo("Send answers to a judge?", question, safe=True))
            if reply is not None:
                remember(sync=load_preferences().sync | {key: reply})
        if reply:
            self._sync.start()

    async def change_judge(self) -> None:
        now = self._sync.options
        about = (
            "Any OpenAI-compatible server; a local one needs no key.\n"
            "For OpenAI, quit, run export OPENAI_API_KEY=… and start again."
        )
        fields = {
            "Base URL": field(now.base_url, "such as http://localhost:8080/v1"),
            "Model": field(now.judge, "empty for the first GPT-4-class one"),
        }
        form = Form("Set a judge", about, fields, partial(_changed, now))
        if chosen := await self._app.push_screen_wait(form):
            self._sync.stop()
            self._sync.options, self._sync.online = chosen, None
            if self._sync.configured:
                await self.ask()

    def _key(self) -> str:
        from edge_heron.jobs.sync.choice import endpoint_of  # loads the SDK

        options = self._sync.options
        return content_key(str(self._launch.db.resolve().as_uri()), endpoint_of(options).url, options.judge)

    def _question(self) -> str:
        from edge_heron.jobs.sync.preview import preview

        with open_store(self._launch.db, create=False) as store:
            found = preview(store, self._sync.options, lambda body: None)
        judge = ("probably " if found.guessed else "") + f"{found.judge.name} at {found.judge.endpoint}"
        price = f"about ${found.likely_usd:,.2f}" + ("" if found.priced else ", at an assumed price")
        return (
            f"{counted(found.requests + found.later_requests, 'request')} to {judge}: {price}. "
            "Questions, references and answers go as text, and no image.\n\n"
            "Yes also sends this cache's later answers, whenever there is a network, up to "
            f"${self._sync.options.max_cost:g} each time that you start. "
            "Your reply is remembered; s turns it on or off."
        )


def _changed(options: SyncOptions, url: str, judge: str) -> SyncOptions:
    """A price, a preset and parameters were given for the old judge, and a key for the old server."""
    if (url or None, judge or None) == (options.base_url, options.judge):
        return options
    changed = replace(
        options, base_url=url or None, judge=judge or None, price=None, preset=None, parameters={}
    )
    return (
        changed if changed.base_url == options.base_url else replace(changed, api_key_env=None, azure=False)
    )
