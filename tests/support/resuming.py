"""A download that is cut off, for whichever version of the hub's client is installed."""

import os

from tests.support.loopback import DROP, Response
from tests.support.toy_gguf import write_pair

SIZE, CUT = 25_000_000, 15_000_000  # the client writes 10 MB at a time


def check_that_a_download_resumes(hub, edge_heron, bench, folder, monkeypatch):
    """`edge_heron(*arguments, status=0)` runs the command in a process of its own."""
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    model = write_pair(folder / "pair")
    os.truncate(model, SIZE)
    hub.repositories["owner/toy"], usual, starts = model.parent, hub.respond, []

    def respond(request):
        whole = usual(request)
        if not request.path.endswith(model.name):
            return whole
        if request.method == "HEAD":  # as the real hub offers it
            whole.headers |= {"X-Xet-Hash": "b" * 64, "X-Xet-Refresh-Route": f"{hub.url}/xet"}
            return whole
        starts.append(start := int(request.headers.get("range", "bytes=0-")[6:].partition("-")[0]))
        if len(starts) == 1:
            return Response(whole.body[:CUT], headers={"Content-Length": SIZE})
        if link_is_down:
            return DROP
        return Response(whole.body[start:], 206, {"Content-Range": f"bytes {start}-{SIZE - 1}/{SIZE}"})

    hub.respond, link_is_down = respond, True
    run = ("run", "--model", "owner/toy", "--bench", bench, "--limit", 1, "--max-new-tokens", 1)
    edge_heron(*run, status=75)
    link_is_down = False
    edge_heron(*run)
    assert 0 < starts[-1] <= CUT
    assert not list(folder.rglob("*.incomplete"))
