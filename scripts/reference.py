"""Writes the pages of docs/ that come from the code: python scripts/reference.py"""

from pathlib import Path

import click

from edge_heron.cli.main import cli
from edge_heron.store.database import open_store

DOCS = Path(__file__).resolve().parents[1] / "docs"


def commands() -> str:
    root = click.Context(
        cli, info_name="edge-heron", terminal_width=100, max_content_width=100, help_option_names=[]
    )
    helps = {name: c.get_help(click.Context(c, root, name)) for name, c in cli.commands.items()}
    return "\n\n".join(f"## {name}\n\n```text\n{text}\n```" for name, text in helps.items())


def schema() -> str:
    with open_store(Path("no-such-file"), create=False) as store:
        rows = store.query(
            "SELECT sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%migrations'"
        )
    return "```sql\n" + "\n".join(row["sql"] + ";" for row in rows) + "\n```"


def pages() -> dict[Path, str]:
    """What stands above the marker is kept."""
    marker = "<!-- Generated from here on, by scripts/reference.py -->"
    parts = {DOCS / "commands.md": commands(), DOCS / "formats.md": schema()}
    return {
        path: f"{path.read_text(encoding='utf-8').partition(marker)[0]}{marker}\n\n{text}\n"
        for path, text in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
