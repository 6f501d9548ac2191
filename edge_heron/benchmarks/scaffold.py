"""Starting a benchmark of one's own."""

import csv
from pathlib import Path

from edge_heron.benchmarks.sample import load_sample
from edge_heron.benchmarks.sample_pictures import draw
from edge_heron.files.images import IMAGE_SUFFIXES, image_files
from edge_heron_models.errors import EdgeHeronError

TABLE = "questions.csv"


def scaffold(folder: Path) -> int:
    """Write a table with a row for each image in `folder`, or with examples; return the images' number."""
    if (folder / TABLE).exists():
        raise EdgeHeronError(f"{folder / TABLE} already exists; edge-heron check {folder} looks it over")
    folder.mkdir(parents=True, exist_ok=True)
    found = sorted(
        path.relative_to(folder).as_posix()
        for place in (folder, folder / "images")
        for path in image_files(place)
    )
    # "./" keeps a spreadsheet from reading a name such as =1.jpg as a formula.
    rows = [
        [str(n), name if name[0].isalnum() else f"./{name}", "", "", "", ""]
        for n, name in enumerate(found, 1)
    ]
    if not found:
        if any((folder / "images").glob("*")):
            raise EdgeHeronError(f"{folder / 'images'} holds no image files ({', '.join(IMAGE_SUFFIXES)})")
        # Drawn here, with no record: from now on the pictures are the user's.
        examples = load_sample(folder, images=False).questions[::3]
        (folder / "images").mkdir(exist_ok=True)
        for question in examples:
            draw(question.image).save(folder / "images" / question.image)
        rows = [
            [str(n), f"images/{q.image}", q.text, q.reference, q.category, q.context]
            for n, q in enumerate(examples, 1)
        ]
        rows[-1][3:] = ["赤|red", "short", ""]  # the traffic light's colour, which needs no judge
    with (folder / TABLE).open("x", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM
        csv.writer(file).writerows([["id", "image", "question", "reference", "category", "context"], *rows])
    return len(found)
