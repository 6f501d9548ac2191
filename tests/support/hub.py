"""A stand-in for the Hugging Face hub and for GitHub's raw files."""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote

from tests.support.loopback import Loopback, Response

REVISION = "a" * 40


class Hub(Loopback):
    def __init__(self):
        self.repositories = {}
        """Folders by name; a data set's name starts with datasets/."""
        self.raw = {}
        self.licence = None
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
        if (name := path.removeprefix("/api/models/").partition("/revision/")[0]) in self.repositories:
            files = [
                {"rfilename": f.name, "size": f.stat().st_size} for f in self.repositories[name].iterdir()
            ]
            card = {"cardData": {"license": self.licence}} if self.licence else {}
            return Response({"id": name, "sha": REVISION, "siblings": files} | card)
        found = re.fullmatch(r"/api/(datasets/[^/]+/[^/]+)(/revision/\w+)?", path)
        if found and (folder := self.repositories.get(found[1])):
            paths = filter(Path.is_file, folder.rglob("*"))
            files = [{"rfilename": f.relative_to(folder).as_posix(), "size": f.stat().st_size} for f in paths]
            card = {"cardData": {"license": self.licence}} if self.licence else {}
            return Response({"id": found[1], "sha": REVISION, "siblings": files} | card)
        found = re.fullmatch(r"/(.+)/resolve/\w+/(.+)", path)
        if not found or found[1] not in self.repositories:
            return Response({"error": "Repository not found"}, 401, {"X-Error-Code": "RepoNotFound"})
        file = self.repositories[found[1]] / found[2]
        if not file.is_file():
            return Response({"error": "Entry not found"}, 404, {"X-Error-Code": "EntryNotFound"})
        data = file.read_bytes()
        return Response(
            data, headers={"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": REVISION}
        )
