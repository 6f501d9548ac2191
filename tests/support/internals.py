"""What tests/released needs from modules that are free to move. Those tests never change; this may."""

from edge_heron.cli.main import cli
from edge_heron.endpoint import OPENAI_URL
from edge_heron.judge.judges import judge_named

COMMANDS = cli


def openai_judge_key(name):
    return judge_named(name, OPENAI_URL).key
