"""Tables with a column for each field, their scores, and what the reports say of them."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.benchmarks.load import load_benchmark
from tests.support.cli import invoke, refusal, report
from tests.support.data import write_rows
from tests.support.made_up import write_table
from tests.support.scoring import scored
from tests.support.toys import picture

FIELDS = "品名:text,price:integer,weight:number,期限:date,sale:boolean"


def by_fields(reference, answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return scored(json.dumps(reference), text, scorer="fields")


@pytest.mark.parametrize(
    ("wanted", "same", "different"),
    [
        (
            198,
            [198.0, "198円", "¥198", "１９８", "百九十八円"],
            [213, "1980", [198, 213], None, True, "198か213"],
        ),
        (12.5, ["12.50"], [12, 125]),
        ("¥1,980", [1980, "1980円", "1980"], ["$1,980", 1.98]),
        ("1.5kg", ["1500 g", 1.5], ["1.5g"]),
        ("0012", ["００１２"], [12, "12", "0021"]),
        ("1,50", [], ["150"]),
        (
            "2026-01-05",
            ["2026/1/5", "2026年1月5日(月)", "令和8年1月5日", "R8.1.5", "26.01.05", "Jan 5, 2026"],
            ["2026-05-01", "1月5日"],
        ),
        ("21:00", ["午後9時", "9 pm"], ["9:00"]),
        ("9:00", ["09:00", "午前9時"], ["21:00"]),
        ("コーヒー 牛乳|milk", ["ｺｰﾋｰ牛乳", "こーひー牛乳", "MILK"], ["コーヒー", "牛乳", ""]),
        (None, ["", []], [0, False, "なし"]),
        (0, [0.0, "0円"], [None, False]),
        (True, ["true", "はい", "あり"], [False, None, "maybe"]),
        (False, ["no"], [None, True]),
        (["a", "b"], [["B", "a"]], [["a"], ["a", "b", "b"], "a"]),
    ],
)
def test_a_value_is_compared_as_its_type_asks(wanted, same, different):
    right = [
        value for value in (wanted, *same, *different) if by_fields({"a": wanted}, {"a": value}).points == 1
    ]
    assert right == [wanted, *same]


def test_records_pair_off_whatever_their_order_and_a_reason_names_the_field():
    tea, cake = {"name": "tea", "price": 100}, {"name": "cake", "price": 500}
    wanted = {"items": [tea, cake], "price": 198}
    assert by_fields(wanted, {"price": 198, "items": [cake, tea], "more": 1}).points == 1
    swapped = by_fields(wanted, {"items": [tea | {"price": 500}, cake | {"price": 100}], "price": 213})
    assert (swapped.points, swapped.fields) == (0.25, {"items": 0.5, "price": 0})
    assert swapped.explanation.endswith(
        "items[1].price is 100, and should be 500; price is 213, and should be 198."
    )
    assert by_fields(wanted, {"items": [tea], "price": 198}).fields["items"] == 0.5


@pytest.mark.parametrize(
    ("answer", "points"),
    [
        ('形式は {a, b} です。\n```json\n{"a": null, "b": 1}\n```', 1),
        ('{"b": 1}', 1),
        ('{"tag": {"a": null, "b": 1}}', 0),
        ('{"tag": {"a": null, "b": 1}, "more": ', 0),
        ('{"other": 1}', 0),
        ('{"a": NaN, "b": 1}', 0),
        ("There is no tag.", 0),
    ],
)
def test_only_an_object_with_the_fields_earns_a_null(answer, points):
    assert by_fields({"a": None, "b": 1}, answer).points == points


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("0a円./: ", max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_any_value_equals_itself_and_any_pair_scores_from_0_to_1(one, other):
    assert by_fields({"a": one}, {"a": one}).points == 1
    assert 0 <= by_fields({"a": one}, {"a": other}).points <= 1


@pytest.fixture
def filled(tmp_path):
    """Starts a table, and fills its rows in."""

    def fill(*rows, fields=FIELDS):
        for number in range(len(rows)):
            picture(number).save(tmp_path / f"{number}.png")
        invoke("init", tmp_path, "--question", "値札を読んでください。", "--fields", fields)
        with (tmp_path / "questions.csv").open(encoding="utf-8-sig", newline="") as file:
            header, *started = csv.reader(file)
        with (tmp_path / "questions.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *(a[:3] + b for a, b in zip(started, rows, strict=True))])
        return tmp_path

    return fill


def test_cells_as_staff_fill_them_become_typed_references(filled):
    folder = filled(
        ["緑茶", "￥１，９８０", "1.5kg", "令和8年1月5日", "あり"],
        ["なし", "198.0", "", "2026/1/5", "FALSE"],
        ["－", "なし", "", "", ""],
    )
    assert [list(json.loads(q.reference).values()) for q in load_benchmark(folder).questions] == [
        ["緑茶", 1980, 1.5, "2026-01-05", True],
        ["なし", 198, None, "2026-01-05", False],
        [None] * 5,
    ]
    assert "ignored" not in invoke("check", folder).stderr


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["", "", "", "", ""], "not filled in"),
        (["茶", "198か213", "", "", ""], "\"price\" is '198か213', and should be a whole number"),
        (["茶", "1.5", "", "", ""], "whole number"),
        (["茶", "4.90123E+12", "", "", ""], "cut short"),
        (["茶", "1", "", "3/4/2026", ""], "year first"),
        (["茶", "1", "", "1月5日", ""], "year first"),
        (["茶", "1", "", "2026-02-30", ""], "year first"),
        (["茶", "1", "", "", "maybe"], "yes or no"),
    ],
)
def test_a_cell_that_is_not_of_its_type_is_refused_with_its_line(filled, row, cause):
    said = invoke("check", filled(row), status=1).stdout
    assert "line 2" in said
    assert cause in said


def test_a_field_may_have_a_name_that_is_otherwise_a_role(filled):
    (question,) = load_benchmark(filled(["飲料", "x", "y"], fields="category,説明,answer")).questions
    assert (question.category, json.loads(question.reference)) == (
        "general",
        {"category": "飲料", "説明": "x", "answer": "y"},
    )


@pytest.mark.parametrize("fields", ["price:money", "a,,b", "a,A", "image", "=a"])
def test_init_refuses_bad_fields_and_writes_nothing(tmp_path, fields):
    picture(0).save(tmp_path / "0.png")
    refusal("init", tmp_path, "--question", "what", "--fields", fields)
    assert [path.name for path in tmp_path.iterdir()] == ["0.png"]


def test_a_reference_that_the_schema_forbids_is_refused(filled):
    folder = filled(["茶", "-"], fields="item,price:integer")
    (folder / "schema.json").write_text(
        '{"properties": {"item": {}, "price": {"type": "integer"}}, "required": ["price"]}'
    )
    assert "does not allow null" in invoke("check", folder, status=1).stdout


@pytest.mark.usefixtures("scripted")
def test_a_json_reference_is_scored_by_fields_and_a_schema_never_falls_on_other_questions(tmp_path):
    rows = [{"image": "0.png", "question": str(n), "answer": a} for n, a in enumerate(['{"a": 1}', "{1, 2}"])]
    folder = write_table(tmp_path / "shop", rows)
    assert [question.scorer for question in load_benchmark(folder).questions] == ["fields", "match"]
    (folder / "schema.json").write_text('{"type": "object"}')
    assert "--schema none" in refusal("run", "--model", "m", "--bench", folder)


@pytest.fixture
def imported_tags(tmp_path):
    def run(name, answer):
        rows = [{"question_id": q.id, "text": answer(q.id, json.loads(q.reference))} for q in questions]
        invoke("import", write_rows(tmp_path / "a.jsonl", rows), "--bench", "tags", "--name", name)
        return next(entry for entry in report() if entry["name"] == name)

    questions = load_benchmark("tags", images=False).questions
    return run


def test_reports_give_each_field_the_wholly_right_and_the_valid(imported_tags, tmp_path):
    def answer(number, wanted):
        return "A tag." if number <= 12 else json.dumps(wanted | ({"value": 1} if number <= 30 else {}))

    entry = imported_tags("mine", answer)
    assert entry["fields"] == {"label": 90, "value": 75, "unit": 90}
    assert (entry["wholly_right"], entry["valid_json"], entry["pooled"], entry["confidence"]) == (
        75,
        0.9,
        pytest.approx(85),
        None,
    )
    assert entry["field_intervals"]["value"] == pytest.approx(
        [66.6, 81.9], abs=0.3
    )  # Wilson's, for 90 of 120
    invoke("report", "--html", tmp_path / "page.html")
    for text in (invoke("report").stdout, (tmp_path / "page.html").read_text()):
        assert "90 % of the answers are valid JSON." in text
        assert "wholly right" in text
    assert "field_value_low" in invoke("report", "--csv").stdout
    listed = invoke("show", "mine", "--wrong").stdout
    assert (listed.count(".png"), "030.png" in listed, "value is 1" in listed) == (30, True, True)


def test_one_answer_for_every_image_is_a_sign_of_trouble(imported_tags):
    assert imported_tags("constant", lambda *_: '{"value": 5}')["signs"]["same_answer"] == 1
    assert not any(imported_tags("right", lambda _, wanted: json.dumps(wanted))["signs"].values())


@pytest.mark.parametrize(
    ("question", "reference", "answer", "is_copied"),
    [
        (
            'Answer like {"item": "tea", "price": 100}',
            '{"item": "milk", "price": 5}',
            '{"item": "tea", "price": 100}',
            True,
        ),
        (
            'Answer like {"item": "tea", "price": 100}',
            '{"item": "tea", "price": 100}',
            '{"item": "tea", "price": 100}',
            False,
        ),
        (
            'Answer like {"item": "tea", "price": 100}',
            '{"item": "milk", "price": 5}',
            '{"item": "egg", "price": 7}',
            False,
        ),
        ("値段は？ 例: 1,000円", "198", "1,000円です。", True),
        ("What colour is it (e.g. red)?", "blue", "Red.", True),
        ("What colour is it (e.g. red)?", "red", "Red.", False),
        ("Is it red or blue?", "blue", "red", False),
    ],
)
def test_an_answer_copied_from_the_prompts_example_is_a_sign_of_trouble(
    tmp_path, question, reference, answer, is_copied
):
    folder = write_table(
        tmp_path / "shop", [{"id": 1, "image": "0.png", "question": question, "answer": reference}]
    )
    invoke(
        "import",
        write_rows(tmp_path / "a.jsonl", [{"question_id": 1, "text": answer}]),
        "--bench",
        folder,
        "--name",
        "a",
    )
    assert report()[0]["signs"]["copied_example"] == is_copied


def test_the_drawn_tags_include_blurred_ones_and_pictures_with_none():
    tags = load_benchmark("tags")
    assert {q.category for q in tags.questions} == {"tag", "meter", "blurred", "none"}
    assert all(("null" in q.reference) == (q.category == "none") for q in tags.questions)
    assert len({tags.read_image(q.image) for q in tags.questions}) == 120
