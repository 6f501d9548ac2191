"""What tests/released needs from modules that are free to move. Those tests never change; this may."""

from edge_heron.cli.main import cli
from edge_heron.judge.presets import judge_named
from edge_heron.remote.endpoint import OPENAI_URL

COMMANDS = cli


def openai_judge_key(name):
    return judge_named(name, OPENAI_URL).key
