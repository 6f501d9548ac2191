"""What a model's name means. The command line, the API and the UI all ask here."""

from dataclasses import dataclass, replace
from pathlib import Path

from edge_heron.engines import gguf_files
from edge_heron.engines.gguf_files import GgufPair
from edge_heron.engines.installed import (
    bundle_at,
    converted_bundles,
    converted_folder,
    current_bundles,
    find_installed,
    installed_bundles,
)
from edge_heron.engines.packages import MODEL_FOLDER, is_package
from edge_heron.events import Event, Listener, Notice, ignore
from edge_heron.files.paths import data_dir
from edge_heron.records.model import Model
from edge_heron.remote import hub
from edge_heron.text.names import folders_beside, suggestion
from edge_heron_models import catalogue
from edge_heron_models.catalogue import PublishedModel
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES, FamilyInfo, family_of
from edge_heron_models.jsonfile import read_object
from edge_heron_models.manifest import DECODER_FILE, MANIFEST_FILE

_ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class HubPair:
    """A GGUF model and its mmproj file on the hub, which opening them downloads if need be."""

    repository: hub.Repository
    files: list[str]
    pinned_name: str
    """A name for it that a later push to the repository does not affect."""


@dataclass(frozen=True)
class Ready:
    weights: Path | GgufPair | HubPair | None
    """A path is a bundle's folder. A served model has none."""


@dataclass(frozen=True)
class NeedsConversion:
    source: str
    family: FamilyInfo | None
    """None for an adapter or a hub name outside the catalogue, until the model's config is at hand."""
    published: PublishedModel | None = None
    local: bool = False

    @property
    def label(self) -> str:
        """For naming its bundles' folders. One that starts with a dot would count as unfinished."""
        path = Path(self.source)
        return (path.resolve() if self.local else path).name.lstrip(".")

    def usual_folder(self, quant: str | None = None) -> Path:
        """At its default quantization, a named model goes where `resolve` looks for it."""
        if self.local:
            return data_dir() / "models" / f"{self.label}-{quant}"
        usual = converted_folder(self.source)
        is_default = quant is None or (self.family and quant == self.family.default_quant)
        return usual if is_default else usual.with_name(f"{usual.name}-{quant}")


def resolve(model: Model, on_event: Listener = ignore) -> Ready | NeedsConversion:
    """Loads no weights. A name on the hub means what the hub holds now, or offline what is here."""
    found = identify(model, on_event)
    if isinstance(found, NeedsConversion) and not found.local:
        held = converted_bundles(found.source, found.usual_folder())
        if current := current_bundles(found.source, held, on_event):
            return Ready(next(iter(current)))
    return found


def identify(model: Model, on_event: Listener = ignore) -> Ready | NeedsConversion:
    """As `resolve`, but a checkpoint stays a checkpoint even where it has been converted."""
    if model.base_url is not None:
        return Ready(None)
    text, path = str(model.name), Path(model.name).expanduser()
    if path.exists():
        if catalogue.look_up(text) and isinstance(model.name, str):
            on_event(Notice(f"{text} means the folder here, not the published model of that name"))
        return _on_disk(path, model)
    if bundle := _installed_as(text):
        on_event(Notice(f"{text} means the bundle in {bundle}"))
        return Ready(bundle)
    address, _, quant = text.partition(":")
    name, revision = hub.split_revision(address)
    mmproj = str(model.mmproj) if model.mmproj else None
    if listed := catalogue.look_up_pair(name):
        wanted = _WantedPair(name, quant or listed.quant, mmproj or listed.mmproj)
        repository = wanted.open(listed.repository, revision or listed.revision, on_event)
        return Ready(wanted.pair(replace(repository, licence=listed.licence or repository.licence)))
    if not quant and (published := catalogue.look_up(name)):
        return NeedsConversion(text, FAMILIES[published.family], published)
    if not hub.is_hub_name(name) or name.endswith(".gguf"):
        raise _unknown(text)
    if not quant and converted_bundles(text, converted_folder(text)):
        return NeedsConversion(text, None)
    wanted = _WantedPair(name, quant or None, mmproj)
    repository = wanted.open(name, revision, on_event)
    if not quant and not _has_gguf(repository):
        return NeedsConversion(text, None)
    return Ready(wanted.pair(repository))


def _installed_as(name: str) -> Path | None:
    """A published model's name stays its own, unless the user has put a local checkpoint's bundle there."""
    if catalogue.look_up_pair(name):
        return None
    usual = converted_folder(name)
    if (manifest := bundle_at(usual)) and manifest.source.revision is None:
        return usual
    if catalogue.look_up(hub.split_revision(name)[0]):
        return None
    found = find_installed(name)
    return found.folder if found else None


def _unknown(text: str) -> EdgeHeronError:
    published = [*(e.name for e in catalogue.CATALOGUE), *(e.name for e in catalogue.PAIRS)]
    near = suggestion(text, [*(each.name for each in installed_bundles()), *published, *folders_beside(text)])
    return EdgeHeronError(
        f"{text} is not a package or bundle folder, a GGUF file, a hub name such as owner/model, "
        f"or one of {', '.join(published)}; {near or 'a served model needs `base_url`'}"
    )


def _on_disk(path: Path, model: Model) -> Ready | NeedsConversion:
    if is_package(path):  # a command that takes packages has unpacked it
        raise EdgeHeronError(
            f"{path} is a package, whose settings this cannot use; give {path / MODEL_FOLDER}"
        )
    if (path / MANIFEST_FILE).exists() or (path / DECODER_FILE).exists():
        return Ready(path)
    if path.is_file() or any(path.glob("*.gguf")):
        return Ready(gguf_files.local_pair(path, Path(model.mmproj).expanduser() if model.mmproj else None))
    if (path / _ADAPTER_CONFIG).is_file():
        return NeedsConversion(str(path), None, local=True)
    if (config := path / "config.json").is_file():
        return NeedsConversion(str(path), family_of(read_object(config).get("model_type")), local=True)
    return Ready(path)  # opening it says what a bundle needs


@dataclass(frozen=True)
class _WantedPair:
    name: str
    quant: str | None
    mmproj: str | None

    def open(self, repository: str, revision: str | None, on_event: Listener) -> hub.Repository:
        if hub.is_commit(revision) and self.quant and self.mmproj:  # the hub has nothing to add
            for held in filter(self._is_in, hub.downloaded_revisions(repository, revision)):
                return held
        notices: list[Event] = []
        found = hub.open_or_downloaded(repository, revision, self._settles, notices.append)
        for notice in notices if _has_gguf(found) else ():  # of a checkpoint, the converter tells
            on_event(notice)
        return found

    def pair(self, repository: hub.Repository) -> HubPair:
        pinned = f"{self.name}@{repository.revision}" + (f":{self.quant}" if self.quant else "")
        return HubPair(repository, gguf_files.choose_files(repository, self.quant, self.mmproj), pinned)

    def _settles(self, downloaded: hub.Repository) -> bool:
        has_config = "config.json" in downloaded.sizes or _ADAPTER_CONFIG in downloaded.sizes
        is_checkpoint = not self.quant and has_config and not _has_gguf(downloaded)
        return is_checkpoint or self._is_in(downloaded)

    def _is_in(self, downloaded: hub.Repository) -> bool:
        try:
            return set(self.pair(downloaded).files) <= set(downloaded.sizes)
        except EdgeHeronError:
            return False


def _has_gguf(repository: hub.Repository) -> bool:
    return any(file.endswith(".gguf") for file in repository.sizes)
