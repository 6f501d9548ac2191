"""Finding a checkpoint or an adapter: a local folder, or a hub name whose weights are fetched when wanted."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from edge_heron.events import Listener, Notice, ignore
from edge_heron.remote import hub
from edge_heron_convert.adapter_settings import ADAPTER_CONFIG, AdapterSettings, read_adapter_settings
from edge_heron_convert.weight_files import (
    find_adapter,
    find_shards,
    has_weights,
    refuse_adapters,
    refuse_newer_shards,
)
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FamilyInfo, family_of
from edge_heron_models.jsonfile import read_object
from edge_heron_models.manifest import is_settings_file

UNKNOWN_LICENCE = "not stated by the source"
CONFIG = "config.json"
_PROCESSOR, _PREPROCESSOR = "processor_config.json", "preprocessor_config.json"
_DESCRIPTIONS = (
    "README.md",
    CONFIG,
    ADAPTER_CONFIG,
    "generation_config.json",
    _PREPROCESSOR,
    _PROCESSOR,
    "chat_template.json",
    "chat_template.jinja",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


@dataclass(frozen=True)
class Place:
    """A folder, or a revision on the hub whose small files have been downloaded."""

    name: str
    short_name: str
    licence: str | None
    folder: Path
    files: Collection[str]
    repository: hub.Repository | None = None

    def __str__(self) -> str:
        return self.name if self.repository else str(self.folder)


@dataclass(frozen=True)
class Adapter:
    file: Path
    settings: AdapterSettings


@dataclass(frozen=True)
class Source:
    own: Place
    """What the user named."""
    licence: str
    shards: list[str]
    base: Place | None = None
    """It lends the small files that `own` lacks and, to an adapter, the weights."""
    adapter: Adapter | None = None

    @property
    def name(self) -> str:
        return self.own.name

    @property
    def short_name(self) -> str:
        return self.own.short_name

    @property
    def whole_model(self) -> Place:
        return self.base if self.base and self.adapter else self.own

    @property
    def folder(self) -> Path:
        """Holds config.json and the shards. Those of a hub source arrive with `fetch_weights`."""
        return self.whole_model.folder

    @property
    def folders(self) -> list[Path]:
        """Where to look for a small file, in order."""
        return [place.folder for place in (self.own, self.base) if place]

    @property
    def family(self) -> FamilyInfo:
        return family_of(read_object(self.folder / CONFIG).get("model_type"))

    def settings_files(self) -> dict[str, Path]:
        paths = (path for folder in reversed(self.folders) for path in folder.glob("*"))
        found = {path.name: path for path in paths if is_settings_file(path.name) and path.is_file()}
        return found | {CONFIG: self.folder / CONFIG}

    def required_file(self, name: str) -> Path:
        if path := self.settings_files().get(name):
            return path
        raise self._lacks(name)

    def pixels_folder(self) -> Path:
        """The one with the image processor's settings, in either of their two forms."""
        if folder := next(filter(_has_pixel_settings, self.folders), None):
            return folder
        raise self._lacks(_PREPROCESSOR)

    def files(self) -> list[Path]:
        """All that decide what it computes."""
        adapter = [self.adapter.file] if self.adapter else []
        return [*(self.folder / shard for shard in self.shards), *adapter, *self.settings_files().values()]

    def download_bytes(self) -> dict[Path, int]:
        """By the folder that they go to."""
        sizes = {each.storage: each.missing_bytes(files) for each, files in self._downloads()}
        return {folder: size for folder, size in sizes.items() if size}

    def fetch_weights(self, on_event: Listener) -> None:
        for repository, files in self._downloads():
            repository.download(files, on_event)

    def _downloads(self) -> list[tuple[hub.Repository, list[str]]]:
        wanted = [(self.whole_model.repository, self.shards)]
        if self.adapter:
            wanted.append((self.own.repository, [self.adapter.file.name]))
        return [(repository, files) for repository, files in wanted if repository]

    def _lacks(self, name: str) -> EdgeHeronError:
        remedy = "give `base`, the model that it was trained from, or copy the file from that model"
        return EdgeHeronError(
            f"{self.own.folder / name} is missing; {f'{self.base} lacks it too' if self.base else remedy}"
        )


def open_source(source: str | Path, on_event: Listener, base: str | Path | None = None) -> Source:
    own = _open_place(source, on_event)
    adapter = None
    if ADAPTER_CONFIG in own.files and not has_weights(own.files):
        adapter = Adapter(own.folder / find_adapter(own.files, own), read_adapter_settings(own.folder))
    lender = _open_place(base, on_event) if base else _named_base(own, adapter, on_event)
    found = Source(own, UNKNOWN_LICENCE, [], lender, adapter)
    whole = found.whole_model
    if adapter and ADAPTER_CONFIG in whole.files and not has_weights(whole.files):
        raise EdgeHeronError(f"{whole} is an adapter too; give `base`, a model with whole weights")
    if CONFIG not in whole.files:
        raise EdgeHeronError(f"{whole} is not a checkpoint: {_why_no_config(whole.files)}")
    if read_object(whole.folder / CONFIG).get("quantization_config") and adapter:
        raise _quantized_base(whole, own)
    licence = _announce(found, on_event)
    refuse_adapters(whole.files, whole, on_event)
    shards = _find_shards(whole, on_event)
    return replace(found, licence=licence, shards=shards)


def _quantized_base(base: object, own: Place) -> EdgeHeronError:
    return EdgeHeronError(
        f"{base}, the base of {own}, is quantized, as QLoRA's are; "
        "give `base`, the unquantized model that it was made from"
    )


def _why_no_config(files: Collection[str]) -> str:
    if any(file.startswith("adapter_model.") for file in files):
        return f"it has an adapter's weights, but {ADAPTER_CONFIG} is missing"
    inner = sorted({Path(file).parent.name for file in files if Path(file).name in (CONFIG, ADAPTER_CONFIG)})
    return f"{CONFIG} is missing" + (f"; give one of the folders in it: {', '.join(inner)}" if inner else "")


def _open_place(source: str | Path, on_event: Listener) -> Place:
    folder = Path(source).expanduser()
    if folder.is_dir():
        files = [path.relative_to(folder).as_posix() for path in (*folder.glob("*"), *folder.glob("*/*"))]
        name = folder.resolve().name
        return Place(name, name, _licence_in_card(folder) or _listed_licence(name), folder, files)
    if folder.exists():
        raise EdgeHeronError(f"{folder} is a file; give the folder that holds config.json and the weights")
    name, revision = hub.split_revision(str(source))
    published = catalogue.look_up_checkpoint(name)
    if not published and catalogue.look_up_pair(name):
        raise EdgeHeronError(f"{source} is published as GGUF, and runs as it is; give it as `model`")
    if not published and not hub.is_hub_name(name):
        names = [entry.name for entry in catalogue.CATALOGUE]
        known = ", ".join([*names, *(pair.name for pair in catalogue.PAIRS if pair.checkpoint)])
        raise EdgeHeronError(f"{source} is not a folder, a hub name such as owner/model, or one of {known}")
    if published:
        name = published.repository
        _show_licence(name, published.licence, on_event)  # before anything is downloaded
    repository = hub.open_or_downloaded(name, revision, _is_downloaded, on_event)
    folder = repository.download([file for file in _DESCRIPTIONS if file in repository.sizes], ignore)
    short_name = published.name if published else name.split("/")[1]
    # Offline, only the downloaded card can tell.
    licence = published.licence if published else repository.licence or _licence_in_card(folder)
    return Place(name, short_name, licence, folder, repository.sizes, repository)


def _named_base(own: Place, adapter: Adapter | None, on_event: Listener) -> Place | None:
    """The model that an adapter names, or that a checkpoint names if it lacks some of its own files."""
    if adapter:
        name, revision = adapter.settings.base_model_name_or_path, adapter.settings.revision
    else:
        has_tokenizer = "tokenizer.json" in own.files or "tokenizer.model" in own.files
        if CONFIG not in own.files or own.repository or (has_tokenizer and _has_pixel_settings(own.folder)):
            return None
        name, revision = str(read_object(own.folder / CONFIG).get("_name_or_path") or ""), None
    if name:
        # A relative path is from wherever the training ran, which is most often above its output.
        for start in (*own.folder.resolve().parents, Path.cwd()):
            if (start / name / CONFIG).is_file() and not (start / name).samefile(own.folder):
                on_event(Notice(f"The base model of {own} is {start / name}"))
                return _open_place(start / name, on_event)
        if adapter and re.search(r"bnb-[48]bit$", name):
            raise _quantized_base(name, own)
        if hub.is_hub_name(name):
            on_event(Notice(f"The base model of {own} is {name}"))
            try:
                return _open_place(f"{name}@{revision}" if revision else name, on_event)
            except EdgeHeronError as error:
                raise type(error)(
                    f"the base model {name} is no folder here, and the hub did not give it: {error}. "
                    "To use another copy, give `base`"
                ) from None
    if adapter:
        named = f"its base model {name} is not on this machine" if name else "it names no base model"
        raise EdgeHeronError(f"{own} is an adapter, and {named}; give `base` to convert or verify")
    return None


def _find_shards(place: Place, on_event: Listener) -> list[str]:
    if repository := place.repository:
        return find_shards(
            place.files, lambda file: repository.download([file], ignore) / file, place, on_event
        )
    shards = find_shards(place.files, place.folder.joinpath, place, on_event)
    refuse_newer_shards(place.folder, place.files, shards)
    return shards


def _has_pixel_settings(folder: Path) -> bool:
    processor = folder / _PROCESSOR
    return (folder / _PREPROCESSOR).is_file() or (
        processor.is_file() and "image_processor" in read_object(processor)
    )


def _is_downloaded(downloaded: hub.Repository) -> bool:
    """A download that was declined or cut off leaves a revision that lacks some weights."""
    folder = downloaded.storage / "snapshots" / downloaded.revision
    try:
        if ADAPTER_CONFIG in downloaded.sizes:
            return bool(find_adapter(downloaded.sizes, folder))
        return set(find_shards(downloaded.sizes, folder.joinpath, folder, ignore)) <= set(downloaded.sizes)
    except EdgeHeronError:
        return False


def _announce(source: Source, on_event: Listener) -> str:
    """A base's licence holds for what was trained from it, whatever that says of itself."""
    licence = source.own.licence or UNKNOWN_LICENCE
    if source.base:
        of_base = source.base.licence or UNKNOWN_LICENCE
        agree = licence.lower() in (of_base.lower(), UNKNOWN_LICENCE)
        licence = of_base if agree else f"{licence}; its base: {of_base}"
    if source.base or not (source.own.repository and catalogue.look_up_checkpoint(source.name)):
        _show_licence(source.name, licence, on_event)
    return licence


def _show_licence(name: str, licence: str, on_event: Listener) -> None:
    caution = " (non-commercial use only; that holds for the bundle too)" if "-nc" in licence.lower() else ""
    on_event(Notice(f"Licence of {name}: {licence}{caution}", "licence"))


def _listed_licence(folder_name: str) -> str | None:
    listed = [(entry.repository, entry.licence) for entry in catalogue.CATALOGUE]
    listed += [(pair.checkpoint, pair.licence) for pair in catalogue.PAIRS if pair.checkpoint]
    return next((licence for name, licence in listed if name.split("/")[1] == folder_name), None)


def _licence_in_card(folder: Path) -> str | None:
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8-sig", errors="replace") if card.is_file() else ""
    header = text.split("\n---")[0] if text.startswith("---") else ""
    found = re.search(r"^license:\s*(?:-\s+)?[\"']?([\w.+-]+)", header, re.MULTILINE)
    return found[1] if found else None
