"""What is asked once, before a folder's photos are labelled."""

from pathlib import Path
from typing import Any

from textual.app import App

from edge_heron.benchmarks.labelling import Labels, has_only_photos
from edge_heron.benchmarks.scaffold import photos_in, scaffold
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.screens.dialogs import Form, YesOrNo, field


async def open_labels(app: App[Any], place: Path, encoding: str | None) -> Labels | None:
    """Writes the table if there is none. None where the user gave up."""
    if not place.exists():
        raise EdgeHeronError(
            tr("{place} is no folder of yours. Type the path of one that holds photos.", place=place)
        )
    if has_only_photos(place) and not await app.push_screen_wait(_new_table(place)):
        return None
    labels = Labels(place, encoding)
    if not all(entry.question for entry in labels.entries):
        form = Form(
            tr("Label photos"), tr("Some rows have no question yet."), {tr("Question"): field()}, _question
        )
        if not (question := await app.push_screen_wait(form)):
            return None
        labels.set_question(question)
    if photos := labels.new_photos():
        asked = tr("The folder has photos that are not in its table ({n}). Add them?", n=len(photos))
        if await app.push_screen_wait(YesOrNo(tr("Label photos"), asked)):
            labels.add(photos, labels.entries[0].question)
    if not labels.entries:
        raise EdgeHeronError(tr("{table} has no rows to label.", table=labels.path))
    return labels


def _new_table(folder: Path) -> Form[int]:
    about = tr(
        "{folder} has photos ({n}) and no table yet. Say what to ask about each of them.\n\n"
        "For answers in JSON, list the fields as NAME:TYPE. The types are text, integer, number, boolean and "
        "date. For one short answer, leave the fields empty.",
        folder=folder.name,
        n=len(photos_in(folder)),
    )
    fields = {
        tr("Question"): field(None, tr("such as: Read the price tag.")),
        tr("Fields"): field(None, tr("such as: item:text, price:integer")),
    }
    return Form(
        tr("Label photos"),
        about,
        fields,
        lambda asked, names: scaffold(folder, _question(asked), names or None),
    )


def _question(text: str) -> str:
    if not text:
        raise ValueError(tr("The question is empty."))
    return text
