"""A judge on loopback that misbehaves by a seed, and keeps its own account of what it was asked and paid.

It shares no code with edge-heron. It answers one request at a time, so that its process can fork safely.
"""

import json
import random
import re
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

PRICE = (2.5, 10.0)
REFERENCE = "書かれた正解"
_DRAFT = "Assistant 1: 10\nAssistant 2: 10\n"
Json = dict[str, Any]
# How a reply may be dressed, given its true text; and whether that text can still be told.
_FORMS: dict[str, tuple[Callable[[str], Json], bool]] = {
    "plain": (lambda text: {"content": text}, True),
    "thought": (lambda text: {"content": f"<think>\n{_DRAFT}</think>\n{text}"}, True),
    "closing tag": (lambda text: {"content": f"10 10\n</think>\n\n{text}"}, True),
    "field": (lambda text: {"content": text, "reasoning_content": _DRAFT}, True),
    "parts": (
        lambda text: {"content": [{"type": "thinking", "thinking": _DRAFT}, {"type": "text", "text": text}]},
        True,
    ),
    "cut thought": (lambda text: {"content": f"<think>\n{_DRAFT}But"}, False),
    "cut bare thought": (lambda text: {"content": f"A first guess.\n{_DRAFT}But"}, False),
    "thought alone": (lambda text: {"content": None, "reasoning": "10 10"}, False),
    "refusal": (lambda text: {"content": None, "refusal": "No."}, False),
}
ODD_REPLIES = (*list(_FORMS)[1:], "json", "points", "quotation", "no usage", "zero usage", "no choices")
FAULTS = ("500", "400", "error in 200", "portal", "504", "broken json", "dropped", "cut link", "oversize")
RATE_LIMIT, HANG = "429", "hang"


def true_marks(answer: int) -> tuple[int, int]:
    """Never the 10 10 that drafts and quotations hold."""
    return 9 - answer % 3, answer % 8


@dataclass
class Account:
    chance: random.Random
    troubles: tuple[str, ...] = ()
    rate: float = 0.0
    """The share of requests that meet one of the troubles."""
    on_request: Callable[[str], None] = lambda key: None
    bills: dict[str, float] = field(default_factory=dict)
    """Dollars, by API key."""
    delivered: dict[str, str] = field(default_factory=dict)
    """The key that each usable reply was sent to, by the reply's id."""
    met: Counter[str] = field(default_factory=Counter)
    files: dict[str, bytes] = field(default_factory=dict)
    batches: list[Json] = field(default_factory=list)

    def trouble(self) -> str:
        kind = self.chance.choice(self.troubles) if self.chance.random() < self.rate else "plain"
        self.met[kind] += 1
        return kind

    def chat(self, key: str, body: Json, kind: str, share: float = 1.0) -> tuple[int, Json]:
        if kind in ("400", "429", "500"):
            return int(kind), {"error": {"message": "Not now."}}
        if kind == "error in 200":
            return 200, {"error": {"message": "Not now.", "code": 503}}
        prompt = "".join(message["content"] for message in body["messages"])
        read = len(prompt.encode()) // 3
        wrote = sum(self.chance.randint(50, body["max_tokens"]) for _ in range(body.get("n", 1)))
        self.bills[key] = self.bills.get(key, 0.0) + share * (read * PRICE[0] + wrote * PRICE[1]) / 1e6
        text, (dress, usable) = REFERENCE, _FORMS.get(kind, _FORMS["plain"])
        if found := re.search(r"答え(\d+)", prompt):
            form = {
                "json": '```json\n{{"assistant_1": {}, "assistant_2": {}}}\n```',
                "points": "{}点 {}点\n理由",
                "quotation": "The first is worth {} and the second {}, as it ends with\n10 10",
            }.get(kind, "{} {}\nThe reasons.")
            text, usable = form.format(*true_marks(int(found[1]))), usable and kind != "quotation"
        choice = {"message": dress(text), "finish_reason": "length" if kind.startswith("cut ") else "stop"}
        usage = {"prompt_tokens": read, "completion_tokens": wrote}
        reply = {
            "id": f"reply-{self.chance.getrandbits(64):x}",
            "choices": [] if kind == "no choices" else [choice],
            "usage": {"no usage": None, "zero usage": dict.fromkeys(usage, 0)}.get(kind, usage),
        }
        if usable and kind not in (*FAULTS, HANG, "no choices"):
            self.delivered[str(reply["id"])] = key
        return 200, reply

    def create_batch(self, key: str, body: Json) -> Json:
        """It is run, and billed at half price, at once."""
        rows = []
        for line in map(json.loads, re.findall(rb'\{"custom_id.*', self.files[body["input_file_id"]])):
            kind = self.trouble()
            kind = kind if kind in (*ODD_REPLIES, "400", "500") else "plain"
            status, reply = self.chat(key, line["body"], kind, 0.5)
            self.delivered.update({reply["id"]: "batch"} if reply.get("id") in self.delivered else {})
            rows.append({"custom_id": line["custom_id"], "response": {"status_code": status, "body": reply}})
        output = self.keep_file("".join(json.dumps(row) + "\n" for row in rows).encode())
        self.batches.append(body | {"id": f"batch-{output}", "status": "completed", "output_file_id": output})
        return self.batches[-1]

    def keep_file(self, data: bytes) -> str:
        self.files[name := f"file-{len(self.files)}"] = data
        return name


class BillingJudge(HTTPServer):
    request_queue_size = 128
    timeout = 0

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.account = Account(random.Random(0))
        self.hung: list[socket.socket] = []

    def shutdown_request(self, request: Any) -> None:
        if request not in self.hung:
            request.close()

    def hang_up(self) -> None:
        while self.hung:
            self.hung.pop().close()


class _Handler(BaseHTTPRequestHandler):
    server: BillingJudge

    def handle(self) -> None:
        with suppress(ConnectionError):  # clients are killed on purpose
            super().handle()

    def answer(self) -> None:
        account, key = self.server.account, self.headers.get("Authorization", "").removeprefix("Bearer ")
        size = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(size)) < size or not key:
            return
        route = self.path.partition("?")[0].split("/")[2:]
        if route == ["chat", "completions"] and data:
            kind = account.trouble()
            self.deliver(kind, *account.chat(key, json.loads(data), kind))
        elif route[0] == "models":
            self.deliver("plain", 200, {"data": []})
        elif route[0] in ("files", "batches"):
            reply, kind = self.batch_route(key, route, data), account.trouble()
            self.deliver(kind if kind in ("dropped", "cut link", "504") else "plain", 200, reply)
        account.on_request(key)

    do_GET = do_POST = do_DELETE = answer

    def batch_route(self, key: str, route: list[str], data: bytes) -> Json | bytes:
        account = self.server.account
        match self.command, route:
            case "POST", ["files"]:
                return {"id": account.keep_file(data)}
            case "POST", ["batches"] if data:
                return account.create_batch(key, json.loads(data))
            case "GET", ["batches"]:
                return {"data": account.batches}
            case "GET", ["batches", name]:
                return next(batch for batch in account.batches if batch["id"] == name)
            case "GET", ["files", name, "content"]:
                return account.files[name]
        return {}

    def deliver(self, kind: str, status: int, reply: Json | bytes) -> None:
        if kind == HANG:
            self.server.hung.append(self.request)
        if kind in (HANG, "dropped"):
            return
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        if kind == "oversize":
            body += b" " * 5_000_000
        body = {"portal": b"<html>Log in</html>", "504": b"Timed out", "broken json": body[:40]}.get(
            kind, body
        )
        self.send_response(504 if kind == "504" else status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if kind == "cut link" else body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
