"""Which column of a table holds what."""

import difflib
import json
import re
import string
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from edge_heron.benchmarks.field_cells import field_columns
from edge_heron.benchmarks.layouts import JAPANESE_COLUMNS
from edge_heron.files.row import column_name, excerpt, listed
from edge_heron.records.schemas import fields_of
from edge_heron_models.errors import EdgeHeronError

ROLES = {  # of those that a table has, the first counts
    "image": ("image", "images", "画像", "image_1", "image_path"),
    "question": ("question", "質問", *JAPANESE_COLUMNS, "text"),
    "reference": ("reference", "reference_answer", "正解", "模範解答", "answer", "answers", "答え", "解答"),
    "context": ("context", "文脈", "説明", "caption_jp", "caption"),
    "id": ("id", "question_id"),
    "category": ("category", "カテゴリ", "カテゴリー"),
    "subcategory": ("subcategory", "image_category"),
    "scorer": ("scorer",),
    "options": ("options", "choices", "選択肢"),
    "answer_index": ("answer_index",),
    "hint": (),
    "drafted_by": ("drafted_by",),
}
# Only where a table holds its images: in a user's own, `index` may be a line number and `hint` a note.
_IN_DATA_SETS = {
    "id": ("index", "original_id"),
    "subcategory": ("l2_category",),
    "hint": ("hint",),
    "reference": ("label",),
}
_ROLE_ALIASES = {"answer": "reference", "question_id": "id"}
_REQUIRED = ("image", "question")
_OFTEN_MISSPELT = ("image", "question", "context", "id", "category", "subcategory", "reference")


def named_roles(columns: Mapping[str, str] | None) -> dict[str, str]:
    """The user's choices, checked and in our spelling."""
    chosen = {}
    for role, name in (columns or {}).items():
        if (known := _ROLE_ALIASES.get(column_name(role), column_name(role))) not in ROLES:
            raise EdgeHeronError(f"`columns` knows no role {excerpt(role)!r}; choose from {', '.join(ROLES)}")
        chosen[known] = column_name(name)
    return chosen


def required_columns(chosen: Mapping[str, str]) -> list[Sequence[str]]:
    return [(chosen[role],) if role in chosen else ROLES[role] for role in _REQUIRED]


@dataclass(frozen=True)
class Columns:
    by_role: Mapping[str, str]
    images: tuple[str, ...]
    """The first image's column, then image_2 and so on."""
    letters: tuple[str, ...]
    """The columns A, B and so on, where they hold the options."""
    ignored: tuple[str, ...]
    fields: Mapping[str, str]
    """The column of each field of the schema that has one."""
    fields_lacking: tuple[str, ...] = ()

    def refuse_misspelling(self, table: Path, name: str) -> None:
        """A misspelt "reference" would have a model write them all anew."""
        absent = [role for role in _OFTEN_MISSPELT if role not in self.by_role]
        is_known = any(name in names for names in ROLES.values())
        if not is_known and (meant := difflib.get_close_matches(name[:100], absent, 1, 0.85)):
            raise EdgeHeronError(f'{table}: the column "{name}" is not known; is it "{meant[0]}"?')


def find_columns(
    table: Path,
    present: Collection[str],
    chosen: Mapping[str, str],
    data_set: bool,
    schema: str | None = None,
) -> Columns:
    """Unless the table has a reference of its own, a column that is named for a field holds that field."""
    taken = {"image", "question", "reference", *chosen.values()}
    fields = field_columns(schema, set(present) - taken)
    if "reference" in chosen or set(ROLES["reference"]) & set(present) - set(fields.values()):
        fields = {}
    present = [name for name in present if name not in fields.values()]
    for role, name in chosen.items():
        if name not in present:
            raise EdgeHeronError(f'{table} has no column "{name}" for the {role}; it has {listed(present)}')
    by_role = dict(chosen)
    data_set = data_set or ("image_path" in present and "image" not in present)  # VLMEvalKit's other form
    for role, names in ROLES.items():
        more = _IN_DATA_SETS.get(role, ()) if data_set else ()
        found = [name for name in (*names, *more) if name in present and name not in chosen.values()]
        if found:
            by_role.setdefault(role, found[0])
        elif role in _REQUIRED and role not in chosen:
            raise EdgeHeronError(
                f'{table} has no column "{role}"; it has {listed(present)}. Give `columns` {role}=NAME'
            )
    free = [name for name in present if name not in by_role.values()]
    more_images = sorted(
        (n for n in free if re.fullmatch(r"image_([2-9]|[1-9]\d)", n)), key=lambda n: int(n[6:])
    )
    letters = tuple(takewhile(free.__contains__, string.ascii_lowercase)) if "b" in free else ()
    ignored = tuple(name for name in free if name not in (*more_images, *letters))
    root = json.loads(schema) if schema and fields else {}
    lacking = tuple(name for name in fields_of(root, root) if name not in fields)
    return Columns(by_role, (by_role["image"], *more_images), letters, ignored, fields, lacking)
