"""Finding a checkpoint: a local folder, or a hub name whose weights are fetched only when wanted."""

import re
from dataclasses import dataclass
from pathlib import Path

from edge_heron.events import Listener, Notice, ignore
from edge_heron.remote import hub
from edge_heron_convert.weight_files import find_shards, refuse_adapters, refuse_newer_shards
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import settings_files

UNKNOWN_LICENCE = "not stated by the source"
_DESCRIPTIONS = (
    "README.md",
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "chat_template.json",
    "chat_template.jinja",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


@dataclass(frozen=True)
class Source:
    name: str
    short_name: str
    licence: str
    folder: Path
    """Holds the small files. A hub source's weights arrive with `fetch_weights`."""
    shards: list[str]
    repository: hub.Repository | None = None

    def files(self) -> list[Path]:
        """All that decide what it computes."""
        return [*(self.folder / shard for shard in self.shards), *settings_files(self.folder)]

    def download_bytes(self) -> int:
        return self.repository.missing_bytes(self.shards) if self.repository else 0

    def fetch_weights(self, on_event: Listener) -> None:
        if self.repository:
            self.repository.download(self.shards, on_event)


def open_source(source: str | Path, on_event: Listener) -> Source:
    folder = Path(source).expanduser()
    if folder.is_dir():
        files = [path.relative_to(folder).as_posix() for path in (*folder.glob("*"), *folder.glob("*/*"))]
        refuse_adapters(files, folder, on_event)
        if not (folder / "config.json").is_file():
            raise EdgeHeronError(f"{folder} is not a checkpoint: config.json is missing")
        name = folder.resolve().name
        licence = _announce(name, _licence_in_card(folder), on_event)
        shards = find_shards(files, folder.joinpath, folder, on_event)
        refuse_newer_shards(folder, files, shards)
        return Source(name, name, licence, folder, shards)
    if folder.exists():
        raise EdgeHeronError(f"{folder} is a file; give the folder that holds config.json and the weights")
    name, revision = hub.split_revision(str(source))
    published = catalogue.look_up(name)
    if catalogue.look_up_pair(name):
        raise EdgeHeronError(f"{source} is published as GGUF, and runs as it is; give it as `model`")
    if not published and not hub.is_hub_name(name):
        known = ", ".join(entry.name for entry in catalogue.CATALOGUE)
        raise EdgeHeronError(f"{source} is not a folder, a hub name such as owner/model, or one of {known}")
    name = published.repository if published else name
    repository = hub.open_or_downloaded(name, revision, _has_weights, on_event)
    licence = _announce(name, published.licence if published else repository.licence, on_event)
    refuse_adapters(repository.sizes, name, on_event)
    shards = find_shards(
        repository.sizes, lambda file: repository.download([file], ignore) / file, name, on_event
    )
    folder = repository.download([file for file in _DESCRIPTIONS if file in repository.sizes], ignore)
    if licence == UNKNOWN_LICENCE:  # offline, only the downloaded card can tell
        licence = _licence_in_card(folder) or licence
    short_name = published.name if published else name.split("/")[1]
    return Source(name, short_name, licence, folder, shards, repository)


def _has_weights(downloaded: hub.Repository) -> bool:
    """A download that was declined or cut off leaves a revision that lacks some."""
    folder = downloaded.storage / "snapshots" / downloaded.revision
    try:
        shards = find_shards(downloaded.sizes, folder.joinpath, folder, ignore)
    except EdgeHeronError:
        return False
    return set(shards) <= set(downloaded.sizes)


def _announce(name: str, licence: str | None, on_event: Listener) -> str:
    published = [entry for entry in catalogue.CATALOGUE if entry.repository.split("/")[1] == name]
    licence = licence or (published[0].licence if published else UNKNOWN_LICENCE)
    caution = " (non-commercial use only; that holds for the bundle too)" if "-nc" in licence.lower() else ""
    on_event(Notice(f"Licence of {name}: {licence}{caution}", "licence"))
    return licence


def _licence_in_card(folder: Path) -> str | None:
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8-sig", errors="replace") if card.is_file() else ""
    header = text.split("\n---")[0] if text.startswith("---") else ""
    found = re.search(r"^license:\s*(?:-\s+)?[\"']?([\w.+-]+)", header, re.MULTILINE)
    return found[1] if found else None
