"""What a model's name means. The command line, the API and the UI all ask here."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edge_heron.engines import gguf_files
from edge_heron.engines.gguf_files import GgufPair
from edge_heron.engines.installed import installed_bundles
from edge_heron.events import Listener, Notice, ignore
from edge_heron.files.paths import data_dir
from edge_heron.records.model import Model
from edge_heron.remote import hub
from edge_heron.text.names import full_name
from edge_heron_models import catalogue
from edge_heron_models.catalogue import PublishedModel
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES, FamilyInfo, family_of_checkpoint
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import DECODER_FILE, MANIFEST_FILE


@dataclass(frozen=True)
class HubPair:
    """A GGUF model and its mmproj file on the hub, which opening them downloads if need be."""

    repository: hub.Repository
    files: list[str]


@dataclass(frozen=True)
class Ready:
    weights: Path | GgufPair | HubPair | None
    """A path is a bundle's folder. A served model has none."""


@dataclass(frozen=True)
class NeedsConversion:
    source: str
    family: FamilyInfo | None
    """None for a hub name outside the catalogue, until its config is downloaded."""
    published: PublishedModel | None = None
    local: bool = False

    def bundle_folder(self, quant: str | None = None) -> Path:
        """At its default quantization, a named model goes where `resolve` looks for it."""
        if not self.local:
            usual = converted_folder(self.source)
            is_default = quant is None or (self.family and quant == self.family.default_quant)
            return usual if is_default else usual.with_name(f"{usual.name}-{quant}")
        # Another checkpoint of the same name, or this one retrained, must not find this bundle.
        folder = Path(self.source).resolve()
        files = [
            (path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.iterdir())
        ]
        return data_dir() / "models" / f"{folder.name}-{quant}-{content_key(str(folder), files)[:6]}"


def resolve(model: Model, on_event: Listener = ignore) -> Ready | NeedsConversion:
    """Loads no weights. Only a hub name that is neither in the catalogue nor downloaded needs the network."""
    if model.base_url is not None:
        return Ready(None)
    text, path = str(model.name), Path(model.name).expanduser()
    published = catalogue.look_up(text)
    if path.exists():
        if published and isinstance(model.name, str):
            on_event(Notice(f"{text} means the folder here, not the published model of that name"))
        return _on_disk(path, model)
    name, _, quant = text.partition(":")
    mmproj = str(model.mmproj) if model.mmproj else None
    if listed := catalogue.look_up_pair(name):
        pair = _on_the_hub(listed.repository, quant or listed.quant, mmproj or listed.mmproj, listed.revision)
        assert pair is not None
        return Ready(
            replace(
                pair, repository=replace(pair.repository, licence=listed.licence or pair.repository.licence)
            )
        )
    if not published and (not hub.is_hub_name(name) or name.endswith(".gguf")):
        installed = {each.name: each.folder for each in installed_bundles()}
        if whole := full_name(text, installed):
            on_event(Notice(f"{text} means the bundle in {installed[whole]}"))
            return Ready(installed[whole])
        known = ", ".join([*(e.name for e in catalogue.CATALOGUE), *(e.name for e in catalogue.PAIRS)])
        raise EdgeHeronError(
            f"{text} is not a bundle folder, a GGUF file, a hub name such as owner/model, or one of {known}; "
            "a served model needs `base_url`"
        )
    if converted_folder(text).exists():
        return Ready(converted_folder(text))
    if published:
        return NeedsConversion(text, FAMILIES[published.family], published)
    pair = _on_the_hub(name, quant or None, mmproj)
    return Ready(pair) if pair else NeedsConversion(text, None)


def converted_folder(name: str) -> Path:
    """Where the bundle of a catalogue or hub name is kept."""
    published = catalogue.look_up(name)
    return data_dir() / "models" / (published.name if published else name.replace("/", "--"))


def _on_disk(path: Path, model: Model) -> Ready | NeedsConversion:
    if (path / MANIFEST_FILE).exists() or (path / DECODER_FILE).exists():
        return Ready(path)
    if path.is_file() or any(path.glob("*.gguf")):
        return Ready(gguf_files.local_pair(path, Path(model.mmproj).expanduser() if model.mmproj else None))
    if (path / "config.json").is_file():
        return NeedsConversion(str(path), family_of_checkpoint(path), local=True)
    return Ready(path)  # opening it says what a bundle needs


def _on_the_hub(
    name: str, quant: str | None, mmproj: str | None, revision: str | None = None
) -> HubPair | None:
    """None where the repository is a checkpoint to convert."""
    if downloaded := hub.downloaded_repository(name):
        with suppress(EdgeHeronError):  # what is here does not settle it, so ask the hub
            files = gguf_files.choose_files(downloaded, quant, mmproj)
            if set(files) <= set(downloaded.sizes):
                return HubPair(downloaded, files)
    repository = hub.open_repository(name, revision)
    if not quant and not any(file.endswith(".gguf") for file in repository.sizes):
        return None
    return HubPair(repository, gguf_files.choose_files(repository, quant, mmproj))
