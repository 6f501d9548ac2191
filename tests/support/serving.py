"""`edge-heron serve` in a process of its own."""

import base64
import re
import signal
from contextlib import contextmanager

from tests.support.cli import spawn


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


def user(image, question):
    """The question first, as most clients send it."""
    url = (
        image
        if isinstance(image, str)
        else f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}"
    )
    content = [{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": url}}]
    return {"role": "user", "content": content}
