"""A stand-in for the Hugging Face hub and for GitHub's raw files."""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote

from tests.support.loopback import Loopback, Response

REVISION, SECOND_REVISION = "a" * 40, "b" * 40


class Hub(Loopback):
    def __init__(self):
        self.repositories = {}
        """Folders by name; a data set's name starts with datasets/."""
        self.raw = {}
        self.licence = None
        self.history = {}
        """Each repository's listings by revision. A change to its folder counts as a push."""
        super().__init__()

    @property
    def downloads(self):
        return [
            r.path.rpartition("/")[2] for r in self.requests if r.method == "GET" and "/resolve/" in r.path
        ]

    def respond(self, request):
        path = unquote(request.path.partition("?")[0])
        if path in self.raw:
            return Response(self.raw[path])
        found = re.fullmatch(r"/api/(?:models/|(?=datasets/))(.+?)(?:/revision/(\w+))?", path)
        if found and found[1] in self.repositories:
            return self._describe(found[1], found[2])
        found = re.fullmatch(r"/(.+)/resolve/(\w+)/(.+)", path)
        if not found or found[1] not in self.repositories:
            return Response({"error": "Repository not found"}, 401, {"X-Error-Code": "RepoNotFound"})
        file = self.repositories[found[1]] / found[3]
        if not file.is_file():
            return Response({"error": "Entry not found"}, 404, {"X-Error-Code": "EntryNotFound"})
        data = file.read_bytes()
        revision = self._revision(found[1], found[2])
        return Response(data, headers={"ETag": f'"{_checksum(data)}"', "X-Repo-Commit": revision})

    def _describe(self, name, wanted):
        folder, history = self.repositories[name], self.history.setdefault(name, {})
        files = [_listed(file, folder) for file in sorted(filter(Path.is_file, folder.rglob("*")))]
        if files != history.get(self._revision(name, None)):
            history["abcdef"[len(history)] * 40] = files
        revision = self._revision(name, wanted)
        card = {"cardData": {"license": self.licence}} if self.licence else {}
        return Response({"id": name, "sha": revision, "siblings": history[revision]} | card)

    def _revision(self, name, wanted):
        revisions = list(self.history.get(name) or [REVISION])
        return wanted if wanted in revisions else revisions[-1]


def _listed(file, folder):
    """Weights are in Git LFS, whose checksum is not that of the pointer in the repository."""
    size, checksum = file.stat().st_size, _checksum(file.read_bytes())
    entry = {"rfilename": file.relative_to(folder).as_posix(), "size": size, "blobId": checksum}
    if file.suffix in (".safetensors", ".gguf"):
        entry |= {"blobId": checksum[:40], "lfs": {"sha256": checksum, "size": size, "pointerSize": 134}}
    return entry


def _checksum(data):
    return hashlib.sha256(data).hexdigest()
