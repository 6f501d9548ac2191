"""Users' and models' text, made safe to show."""

from rich.text import Text

from edge_heron.text.inert import inert


def prose(text: str, style: str = "") -> Text:
    """Never read as markup, with control characters spelled out, and folded where Japanese has no spaces."""
    return Text(inert(text.replace("\r\n", "\n")).expandtabs(4), style, overflow="fold")
