"""Downloading a benchmark once, for use with no network."""

import hashlib
import os
from functools import partial
from pathlib import Path, PurePosixPath

import httpx2

from edge_heron.benchmarks.benchmark import COCO_PREFIX, Benchmark
from edge_heron.benchmarks.catalogue import PublishedBenchmark
from edge_heron.benchmarks.on_disk import recognize_published
from edge_heron.events import Listener, Notice, Progress
from edge_heron.files.image_decoding import decode_image
from edge_heron.files.owned import writing_into
from edge_heron.records.questions import by_image
from edge_heron.remote import hub
from edge_heron_models.errors import EdgeHeronError, OfflineError, one_line

_GITHUB = "https://raw.githubusercontent.com"
_COCO = "http://images.cocodataset.org"


def download_text(published: PublishedBenchmark, folder: Path, on_event: Listener) -> None:
    on_event(Notice(published.credit))
    base = os.environ.get("EDGE_HERON_GITHUB_URL", _GITHUB).rstrip("/")
    with (
        writing_into(folder, partial(recognize_published, published), on_event) as staging,
        httpx2.Client(follow_redirects=True, timeout=20) as client,
    ):
        for path, checksum in published.files.items():
            name = PurePosixPath(path).name
            data = _get(client, f"{base}/{published.repository}/{published.commit}/{path}", name)
            if hashlib.sha256(data).hexdigest() != checksum:
                raise EdgeHeronError(
                    f"the download of {name} from {published.repository} does not match its checksum; "
                    "a proxy or login page may have changed it"
                )
            (staging / name).write_bytes(data)


def download_images(published: PublishedBenchmark, benchmark: Benchmark, on_event: Listener) -> None:
    """Only those that are missing, so that one which the user has replaced stays."""
    names = [name for name in by_image(benchmark.questions) if not benchmark.image_path(name).is_file()]
    dataset = published.image_dataset
    coco = os.environ.get("EDGE_HERON_COCO_URL", _COCO).rstrip("/")
    with (
        writing_into(benchmark.images.parent, partial(recognize_published, published), on_event) as staging,
        httpx2.Client(follow_redirects=True, timeout=20) as client,
    ):
        (staging / "images").mkdir()
        for done, name in enumerate(names):
            on_event(Progress("Downloading images", done, len(names)))
            if dataset:
                data = hub.download_file(dataset, f"images/{name}", kind="dataset").read_bytes()
            else:
                data = _get(client, f"{coco}/val2014/{COCO_PREFIX}{name}", name)
            decode_image(data, f"the download of images/{name} from {dataset or 'COCO'}")
            (staging / "images" / name).write_bytes(data)
    on_event(Progress("Downloading images", len(names), len(names)))


def _get(client: httpx2.Client, url: str, name: str) -> bytes:
    try:
        response = client.get(url)
    except httpx2.HTTPError as error:
        raise OfflineError(
            f"cannot download {name} ({one_line(error)}); run this again once online"
        ) from None
    if response.status_code != 200:
        raise EdgeHeronError(
            f"cannot download {name}: {response.url.host} answered HTTP {response.status_code}"
        )
    return response.content
