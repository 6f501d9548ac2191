"""The examples on a page of the manual."""

import re
import shlex


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """The arguments of each edge-heron command."""
    shell = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in re.findall(r"^edge-heron (.*)", shell, re.MULTILINE)]
