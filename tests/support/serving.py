"""`edge-heron serve` in a process of its own, or in a thread."""

import base64
import re
import signal
import socket
import threading
from contextlib import closing, contextmanager

from edge_heron.events import Progress, ignore
from edge_heron.jobs.serve.app import ChatApi
from edge_heron.jobs.serve.connections import SlowClients
from edge_heron.jobs.serve.server import Server
from edge_heron.jobs.serve.worker import Worker
from edge_heron.records.decoding import Decoding
from tests.support.cli import spawn
from tests.support.scripted import ScriptedEngine


@contextmanager
def serving(model, *options, **settings):
    """Yields its URL and its process, which must then end cleanly on SIGTERM."""
    process, said = spawn("serve", "--model", model, "--port", 0, *options, **settings), ""
    try:
        while not (found := re.search(r"Serving .* at (\S+)", said)):
            line = process.stderr.readline()
            assert line, said
            said += line
        yield found[1], process
    finally:
        process.send_signal(signal.SIGTERM)
        out, err = process.communicate(timeout=120)
    assert (process.returncode, out, err) == (0, "", "")


class EndlessEngine(ScriptedEngine):
    started = stopped = 0

    def generate(self, conversations, wanted, decoding, choices=None):
        self.started += 1
        try:
            if decoding.max_new_tokens:
                yield from super().generate(conversations, wanted, decoding)
            while not decoding.max_new_tokens:
                yield from list(super().generate(conversations, wanted, decoding))[: decoding.seed]
                yield Progress("Thinking", 0, 1)
                threading.Event().wait(0.005)
        finally:
            self.stopped += 1


@contextmanager
def in_this_process(engine, max_queue=16, slow_clients=64, timeout_s=600, max_memory=None):
    """Yields its address and the server, which gives no grace when it is told to exit."""
    with (
        closing(Worker(engine, ignore, max_memory)) as worker,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        api = ChatApi(worker, "scripted", Decoding(), None, max_queue)
        server = Server(api, SlowClients(slow_clients, timeout_s), grace_s=0)
        thread = threading.Thread(target=server.run, args=([listener],))
        address = listener.getsockname()
        thread.start()
        try:
            yield address, server
        finally:
            server.should_exit = True
            thread.join()


def user(image, question):
    """The question first, as most clients send it."""
    url = (
        image
        if isinstance(image, str)
        else f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}"
    )
    content = [{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": url}}]
    return {"role": "user", "content": content}
