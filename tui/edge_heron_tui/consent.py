"""Nothing is sent to a judge until the user has agreed, once for each cache and judge."""

from dataclasses import replace
from functools import partial

from textual.app import App

from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.store.database import open_store
from edge_heron.text.language import tr
from edge_heron.text.quantities import counted
from edge_heron_models.hashing import content_key
from edge_heron_tui.background_sync import BackgroundSync
from edge_heron_tui.launch import Launch
from edge_heron_tui.preferences import cache_key, load_preferences, remember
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
            reply = await self._app.push_screen_wait(
                YesOrNo(tr("Send answers to a judge?"), question, safe=True)
            )
            if reply is not None:
                remember(sync=load_preferences().sync | {key: reply})
        if reply:
            self._sync.start()

    async def change_judge(self) -> None:
        now = self._sync.options
        about = tr(
            "Any OpenAI-compatible server; a local one needs no key.\n"
            "For OpenAI, quit, run export OPENAI_API_KEY=… and start again."
        )
        fields = {
            tr("Base URL"): field(now.base_url, tr("such as http://localhost:8080/v1")),
            tr("Model"): field(now.judge, tr("empty for the first GPT-4-class one")),
        }
        form = Form(tr("Set a judge"), about, fields, partial(_changed, now))
        if chosen := await self._app.push_screen_wait(form):
            self._sync.stop()
            self._sync.options, self._sync.online = chosen, None
            await in_thread(self._remember_judge)
            if self._sync.configured:
                await self.ask()

    def _remember_judge(self) -> None:
        """A URL's password or query may be a key, so one that has either is not remembered."""
        options, key = self._sync.options, cache_key(self._launch.db)
        judges = {name: each for name, each in load_preferences().judges.items() if name != key}
        if not set(options.base_url or "") & set("@?#"):
            judges[key] = (options.base_url, options.judge)
        remember(judges=judges)

    def _key(self) -> str:
        from edge_heron.jobs.sync.choice import endpoint_of  # loads the SDK

        options = self._sync.options
        return content_key(cache_key(self._launch.db), endpoint_of(options).url, options.judge)

    def _question(self) -> str:
        from edge_heron.jobs.sync.preview import preview

        with open_store(self._launch.db, create=False) as store:
            found = preview(store, self._sync.options, lambda body: None)
        figures = {
            "requests": counted(found.requests + found.later_requests, "request"),
            "judge": found.judge.name,
            "endpoint": found.judge.endpoint,
            "usd": found.likely_usd,
        }
        sentences = [
            tr("{requests} to {judge} at {endpoint}: about ${usd:,.2f}.", **figures),
            *(
                [tr("The judge will be the first suitable model that the server lists.")]
                if found.guessed
                else []
            ),
            *([] if found.priced else [tr("Its price is not known, so that is at an assumed price.")]),
            tr("Questions, references and answers go as text, and no image."),
        ]
        later = tr(
            "Yes also sends this cache's later answers, whenever there is a network, up to ${cap:g} each "
            "time "
            "that you start. Your reply is remembered; s turns it on or off.",
            cap=self._sync.options.max_cost,
        )
        return tr(" ").join(sentences) + "\n\n" + later


def with_remembered_judge(launch: Launch) -> SyncOptions:
    """The one that was last chosen in the UI, unless the command line says anything of a judge."""
    remembered = load_preferences().judges.get(cache_key(launch.db))
    if remembered is None or launch.sync != SyncOptions(max_cost=launch.sync.max_cost):
        return launch.sync
    return replace(launch.sync, base_url=remembered[0], judge=remembered[1])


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
