"""A judge that also speaks OpenAI's files and batches routes."""

import email
import itertools
import json
import random
import threading
from urllib.parse import parse_qs, urlsplit

from tests.support.judge import Judge, api_error
from tests.support.loopback import Response


class BatchJudge(Judge):
    """A batch stays in progress until `finish` is called, or with `prompt`, until it is next looked at."""

    def __init__(self):
        self.files, self.batches = {}, []
        self.prompt = False
        self.queue_cap = None
        """In requests, where the real one counts tokens."""
        self.page_size = 100
        self.around = lambda request, respond: respond()
        self._numbers, self._lock = itertools.count(), threading.RLock()
        super().__init__()

    def lines(self, batch):
        return batch["_lines"]

    @property
    def billed(self):
        """The custom_id of every request in a batch that was accepted."""
        return [line["custom_id"] for b in self.batches if b["status"] != "failed" for line in self.lines(b)]

    def finish(self, status="completed", done=None, batches=None):
        """Only the first `done` requests of each batch are run."""
        for batch in batches or [b for b in self.batches if b["status"] == "in_progress"]:
            good, bad = [], []
            for number, line in enumerate(self.lines(batch)):
                row = {"id": f"req_{number}", "custom_id": line["custom_id"], "response": None, "error": None}
                if done is None or number < done:
                    reply = self.chat(line["body"])
                    row["response"] = {"status_code": reply.status, "request_id": "r", "body": reply.body}
                    (good if reply.status == 200 else bad).append(row)
                elif status == "expired":
                    bad.append(row | {"error": {"code": "batch_expired", "message": "It was not run."}})
            for key, rows in (("output_file_id", good), ("error_file_id", bad)):
                random.Random(0).shuffle(rows)
                text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
                batch[key] = self._store(text.encode()) if rows else None
            batch["status"] = status

    def fail(self, batch, code, message="It went wrong."):
        batch |= {"status": "failed", "errors": {"data": [{"code": code, "message": message, "line": None}]}}

    def respond(self, request):
        return self.around(request, lambda: self._route(request))

    def _route(self, request):
        url = urlsplit(request.path)
        with self._lock:
            match request.method, url.path.split("/")[2:]:
                case "POST", ["files"]:
                    return self._upload(request)
                case "GET", ["files", name, "content"] if name in self.files:
                    return Response(self.files[name])
                case "DELETE", ["files", name] if name in self.files:
                    del self.files[name]
                    return Response({"id": name, "deleted": True})
                case "POST", ["batches"]:
                    return self._create(request.json)
                case "GET", ["batches"]:
                    return self._list(parse_qs(url.query).get("after", [None])[0])
                case "GET", ["batches", name] if found := [b for b in self.batches if b["id"] == name]:
                    if self.prompt and found[0]["status"] == "in_progress":
                        self.finish(batches=found)
                    return Response(_public(found[0]))
        return super().respond(request)

    def _store(self, data):
        name = f"file-{next(self._numbers)}"
        self.files[name] = data
        return name

    def _upload(self, request):
        form = email.message_from_bytes(
            f"Content-Type: {request.headers['content-type']}\n\n".encode() + request.body
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        if parts["purpose"].get_payload() != "batch" or not parts["file"].get_filename().endswith(".jsonl"):
            return api_error(400, message="Not a batch file.")
        return Response({"id": self._store(parts["file"].get_payload(decode=True)), "object": "file"})

    def _create(self, body):
        if body["input_file_id"] not in self.files or body["completion_window"] != "24h":
            return api_error(400, message="Invalid batch.")
        lines = [json.loads(line) for line in self.files[body["input_file_id"]].splitlines()]
        queued = sum(len(self.lines(b)) for b in self.batches if b["status"] == "in_progress")
        batch = body | {"id": f"batch_{next(self._numbers)}", "status": "in_progress", "_lines": lines}
        names = [line["custom_id"] for line in lines]
        if len(set(names)) < len(names) or max(map(len, names)) > 64:
            self.fail(batch, "duplicate_custom_id")
        elif any((line["method"], line["url"]) != ("POST", body["endpoint"]) for line in lines):
            self.fail(batch, "invalid_url")
        elif self.queue_cap is not None and queued + len(lines) > self.queue_cap:
            self.fail(batch, "token_limit_exceeded")
        self.batches.append(batch)
        return Response(_public(batch) | {"status": "validating", "errors": None})

    def _list(self, after):
        newest_first = self.batches[::-1]
        start = [b["id"] for b in newest_first].index(after) + 1 if after else 0
        page = newest_first[start : start + self.page_size]
        more = start + len(page) < len(newest_first)
        return Response({"object": "list", "data": list(map(_public, page)), "has_more": more})


def _public(batch):
    return {key: value for key, value in batch.items() if not key.startswith("_")}
