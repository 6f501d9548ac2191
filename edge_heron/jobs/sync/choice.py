"""Which judge a sync uses, and what to say when it is going or gone."""

import datetime
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from edge_heron.engines.installed import find_installed
from edge_heron.jobs.sync.options import HOSTED_TIMEOUT_S, PRIVATE_TIMEOUT_S, SyncOptions
from edge_heron.judge.presets import DEFAULT_ORDER, judge_named
from edge_heron.records.judges import Judge, Price
from edge_heron.remote.client import Client
from edge_heron.remote.endpoint import OPENAI_URL, Endpoint, resolve_azure, resolve_endpoint, with_overrides
from edge_heron.remote.faults import ModelGoneError
from edge_heron.remote.presets import PRESETS, UNKNOWN
from edge_heron.store.batches import open_batches
from edge_heron.store.connection import Store
from edge_heron.store.integrity import verify
from edge_heron.store.judges import default_judge, list_judges
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError


def checked(store: Store, options: SyncOptions) -> SyncOptions:
    """With each run's whole name. A damaged cache is refused here, before anything is paid for."""
    chosen = verify(store, options.runs)
    return replace(options, runs=tuple(run.name for run in chosen)) if options.runs else options


def is_local(options: SyncOptions) -> bool:
    """Whether `judge` names a model to run here. Beside an endpoint, a name is that endpoint's."""
    name = options.judge
    if not name or options.base_url is not None or options.azure or name in PRESETS:
        return False
    if os.path.lexists(Path(name).expanduser()):
        return True
    if os.environ.get("OPENAI_BASE_URL"):
        return False
    bare = re.split("[:@]", name)[0]
    is_file = name.lower().endswith(".gguf") or "/" in name  # or a hub name; OpenAI's have no slash
    return bool(is_file or catalogue.look_up(bare) or catalogue.look_up_pair(bare) or find_installed(name))


def endpoint_of(options: SyncOptions) -> Endpoint:
    return (resolve_azure if options.azure else resolve_endpoint)(options.base_url, options.api_key_env)


def client_for(endpoint: Endpoint, options: SyncOptions) -> Client:
    return Client(
        endpoint, options.timeout_s or (PRIVATE_TIMEOUT_S if endpoint.is_private else HOSTED_TIMEOUT_S)
    )


def settled_judge(store: Store, endpoint: Endpoint, options: SyncOptions) -> Judge | None:
    """The one that was asked for or used before. None where only the endpoint can tell."""
    kept = default_judge(store, endpoint.url)
    kept = kept or next((batch.judge.marking() for batch in open_batches(store, endpoint.url)), None)
    if kept and options.judge in (None, kept.name) and not options.preset:
        return _adjusted(kept, options)  # with the parameters and price that it was first given
    if options.judge:
        judge = _adjusted(judge_named(options.judge, endpoint.url, options.preset), options)
        return judge if judge.price else list_judges(store).get(judge.key, judge)
    if endpoint.azure:
        raise EdgeHeronError("Azure needs `judge`, the deployment's name, and `preset`, the model behind it")
    return None


def candidates(client: Client, options: SyncOptions) -> tuple[list[Judge], EdgeHeronError]:
    """The default judges worth trying, in order, and the error for when none of them answers."""
    # The list comes first because many local servers answer to any model name, GPT-4's included.
    served, endpoint = client.served_models(), client.endpoint
    offer = f"; it lists {', '.join(served[:6])}" if served else ""
    names = [name for name in DEFAULT_ORDER if served is None or name in served]
    return [_adjusted(judge_named(name, endpoint.url), options) for name in names], EdgeHeronError(
        f"{endpoint.host} serves none of {', '.join(DEFAULT_ORDER)}; choose a judge with `judge`{offer}"
    )


def likely_judge(endpoint: Endpoint, options: SyncOptions) -> Judge:
    """The default as far as can be told with no network."""
    today = datetime.date.today().isoformat()
    name = next(name for name in DEFAULT_ORDER if (PRESETS[name].shutdown or "9999") > today)
    return _adjusted(judge_named(name, endpoint.url), options)


def shutdown_warning(client: Client, judge: Judge, options: SyncOptions) -> str | None:
    preset, endpoint = PRESETS.get(options.preset or judge.name, UNKNOWN), client.endpoint
    # A local server's model of the same name is not retired with OpenAI's, but a proxy's is.
    date = client.shutdown_date(judge.name) or (preset.azure_shutdown if endpoint.azure else preset.shutdown)
    if date is None:
        return None
    return (
        f"Warning: the announced shutdown date of {judge.name} is {date}; "
        "runs judged by another model cannot be ranked with these"
    )


def gone_message(judge: Judge, error: ModelGoneError, options: SyncOptions) -> str:
    later = DEFAULT_ORDER[DEFAULT_ORDER.index(judge.name) + 1 :] if judge.name in DEFAULT_ORDER else ()
    command = f"edge-heron sync --judge {later[-1] if later else 'MODEL'}"
    if judge.endpoint != OPENAI_URL:
        command += f" --base-url {shlex.quote(judge.endpoint)}"
    return (
        f"the judge {judge.name} is not served: {error}. Judges are never mixed, so to have another judge "
        f"everything anew, run: {command}{' --azure' if options.azure else ''}"
    )


def _adjusted(judge: Judge, options: SyncOptions) -> Judge:
    return replace(
        judge,
        parameters=with_overrides(judge.parameters, options.parameters),
        price=Price(*options.price) if options.price else judge.price,
    )
