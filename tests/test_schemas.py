"""Answers follow a JSON Schema, on every local model and from a served one."""

import json
import math
import random
from dataclasses import replace

import jsonschema
import pydantic
import pytest
import torch
from transformers import AutoModelForImageTextToText

from edge_heron import api
from edge_heron.events import Answered, Failed, Text
from edge_heron.files.schemas import read_schema
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import question_about
from edge_heron.runtime.generation import ContextBudget
from tests.support import toy_gguf
from tests.support.cli import export, invoke, refusal, report
from tests.support.conversations import FIRST, endings, opened, processor_inputs
from tests.support.judge import completion
from tests.support.made_up import write_table
from tests.support.toy_smolvlm import load_processor

KEYS = ["price", "品名", "賞味期限", "𠮷野家", "a b", 'q"\\', "🍙", "ｶﾞ", "é", "</think>", "\t"]
TAG = {
    "type": "object",
    "properties": {
        "品名": {"type": "string", "maxLength": 3},
        "price": {"type": ["integer", "null"], "minimum": 0, "maximum": 999, "description": "in yen"},
    },
    "required": ["品名", "price"],
}


def any_schema(dice, depth=0):
    kind = dice.randrange(8 if depth < 2 else 6) if depth else 7
    if kind == 7:
        fields = {key: any_schema(dice, depth + 1) for key in dice.sample(KEYS, dice.randint(1, 3))}
        return {"type": "object", "properties": fields, "required": list(fields)[dice.randrange(2) :]}
    if kind == 6:
        return {"type": "array", "items": any_schema(dice, depth + 1), "minItems": 1, "maxItems": 2}
    return [
        {"type": "string", "minLength": 1, "maxLength": dice.randint(1, 4)},
        {"type": ["integer", "null"], "minimum": -5, "maximum": dice.randint(0, 5000)},
        {"enum": dice.sample([*KEYS, 1.5, None], 3)},
        {"type": "boolean"},
        {"type": "string", "pattern": "^[ぁ-ん髙𩸽]{2}-[0-9]$"},
        {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    ][kind]


@pytest.fixture
def pair(tmp_path):
    return toy_gguf.write_pair(tmp_path / "pair")


@pytest.fixture
def photo(tmp_path):
    FIRST.save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["SentencePiece", "byte-level", "GGUF's SentencePiece", "GGUF's byte-level"])
def test_no_answer_is_invalid_whatever_the_schema(kind, converted, toy_bundle, toy_smolvlm, pair, toy_of):
    model = {
        "SentencePiece": lambda: toy_bundle,
        "byte-level": lambda: converted(toy_smolvlm, "f16"),
        "GGUF's SentencePiece": lambda: pair,
        "GGUF's byte-level": lambda: converted(toy_of("qwen3-vl"), "f16", "fp16"),
    }[kind]()
    dice, finished = random.Random(kind), []
    with opened(api.Model(model)) as engine:
        for seed in range(40):
            schema = any_schema(dice)
            decoding = Decoding(
                300, temperature=seed % 3, seed=seed, top_k=5 * (seed % 2), schema=read_schema(schema)
            )
            answer = endings(engine, {0: question_about(FIRST, "what")}, decoding)[0].answer
            if answer.stop_reason == "stop":
                jsonschema.validate(value := json.loads(answer.text), schema)
                assert {name: field.value for name, field in answer.fields.items()} == value
                assert (
                    0
                    <= answer.confidence
                    <= min([1, *(f.confidence * 1.001 for f in answer.fields.values())])
                )
                finished.append(answer.text)
            else:
                assert (answer.text, answer.fields, answer.confidence) == ("", None, None)
    assert len(set(finished)) >= 30


@pytest.mark.slow
def test_confidence_is_transformers_probability_of_each_value_before_the_mask(converted, toy_smolvlm):
    fields = {"size": {"enum": ["x1", "y2"]}, "fixed": {"const": "same"}, "colour": {"enum": ["r5", "g7"]}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    answer = api.ask(converted(toy_smolvlm, "f16"), FIRST, "what", schema=schema)
    processor, tokens = load_processor(toy_smolvlm), list(answer.token_ids)
    asked = Decoding(schema=read_schema(schema)).asked("what")
    inputs = processor_inputs(processor, question_about(FIRST, asked), True)
    model = AutoModelForImageTextToText.from_pretrained(toy_smolvlm, dtype=torch.float32)
    with torch.no_grad():
        ids = torch.cat([inputs.input_ids, torch.tensor([tokens[:-1]])], 1)
        logits = model(input_ids=ids, pixel_values=inputs.pixel_values).logits[0, -len(tokens) :]
    truth = logits.log_softmax(1)[range(len(tokens)), tokens].tolist()
    assert answer.logprobs == pytest.approx(truth, abs=0.05)
    pieces = [processor.tokenizer.decode(token) for token in tokens]
    chosen = {}
    quotes = [token for token in range(logits.shape[1]) if processor.tokenizer.decode(token).startswith('"')]
    for name in ("size", "colour"):  # its letter, its digit, and that it ends there
        letter, digit = answer.fields[name].value
        at = pieces.index(digit)
        assert pieces[at - 1] == letter
        chosen[name] = truth[at - 1] + truth[at] + logits[at + 1].softmax(0)[quotes].sum().log().item()
        assert math.log(answer.fields[name].confidence) == pytest.approx(chosen[name], abs=0.05)
    assert answer.fields["fixed"].confidence == 1
    assert math.log(answer.confidence) == pytest.approx(sum(chosen.values()), abs=0.1)


def test_a_plain_answers_confidence_is_the_probability_of_its_tokens(pair):
    answer = api.ask(pair, FIRST, "what", max_new_tokens=3)
    assert (answer.confidence, answer.fields) == (
        pytest.approx(math.exp(sum(answer.logprobs)), rel=1e-4),
        None,
    )


@pytest.mark.parametrize("schema", [None, TAG])
def test_reasoning_comes_first_and_is_no_part_of_the_json_or_the_confidence(tmp_path, monkeypatch, schema):
    thought, reply = b"a {tag}</think>", '\n\n{"品名": "茶", "price": 19}'.encode()
    pieces = {byte: 256 + n for n, byte in enumerate(b" abcdefghijklmnopqrstuvwxyz")}  # as the toy tokenizes
    forced = [1 + len(toy_gguf.CONTROL) + pieces.get(byte, byte) for byte in thought + reply] + [2]
    plan = ContextBudget.plan

    def choose(logits, history):
        token = next(script)
        assert math.isfinite(logits[token])
        return token

    script = iter(forced)
    monkeypatch.setattr("edge_heron.runtime.generation.greedy", choose)
    monkeypatch.setattr(ContextBudget, "plan", lambda *given: replace(plan(*given), limit=len(forced)))
    model = toy_gguf.write_pair(tmp_path / "pair", template=toy_gguf.TEMPLATE + "<think>")
    events = []
    answer = api.ask(model, FIRST, "what", schema=schema, on_event=events.append)
    streamed = "".join(event.text for event in events if isinstance(event, Text))
    assert (answer.thought, answer.text, streamed) == ("a {tag}", reply.decode().strip(), answer.text)
    if schema:  # the toy finds all bytes equally likely: 茶 and a quote; 1 and 9, which most bytes would end
        assert [round(math.log(f.confidence) / answer.logprobs[-1]) for f in answer.fields.values()] == [4, 2]


def test_the_model_is_told_the_fields_in_the_questions_language():
    class Line(pydantic.BaseModel):
        name: str

    class Receipt(pydantic.BaseModel):
        total: int | None = pydantic.Field(description="with tax")
        lines: list[Line]

    decoding = Decoding(prompt="Look. {question}", schema=read_schema(Receipt))
    assert decoding.asked("Read it.").splitlines() == [
        "Look. Read it.",
        "Answer in JSON, with these fields:",
        "- total (integer or null): with tax",
        "- lines (list)",
        "  - name (text)",
        "Write null for what is not in the picture.",
    ]
    assert "- total (整数またはnull): with tax" in decoding.asked("読んでください。")
    assert decoding.asked("Read it.", is_last=False) == "Look. Read it."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "array", "uniqueItems": true}', "uniqueItems"),
        ('{"type": "string", "pattern": "(?=a)b"}', "look-around"),
        ('{"$ref": "other.json"}', "other.json"),
        ('{"type": "integer", "minimum": 3, "maximum": 1}', "minimum"),
        ('{"type": "object", "properties": {"a": {"type": "int"}}}', "properties/a/type"),
        ('{"type": "object", "properties": ["a"]}', "properties"),
        ('{"type": "object", "not": {}, "x-guidance": {"lenient": true}}', "not"),
        ('{"item": "tea", "price": 198}', "not a JSON Schema"),
        ('{"type": "object",}', "not valid JSON"),
    ],
)
@pytest.mark.parametrize("command", ["run", "ask", "sweep", "serve"])
def test_a_schema_that_cannot_be_enforced_is_refused_before_the_model_is_looked_for(
    command, text, cause, tmp_path
):
    (tmp_path / "schema.json").write_text(text)
    model = ["no/such/model"] if command == "sweep" else ["--model", "no/such/model"]
    asked = ["a.png", "what"] if command == "ask" else []
    line = refusal(command, *asked, *model, "--schema", tmp_path / "schema.json")
    assert cause in line
    assert "schema.json" in line


def test_settings_that_would_break_the_json_are_refused():
    assert "--stop would break" in refusal("run", "--schema", json.dumps(TAG), "--stop", ",", status=2)


def test_ask_prints_only_whole_json(pair, photo):
    ask = ("ask", photo, "what", "--model", pair, "--schema", json.dumps(TAG))
    value = json.loads(invoke(*ask).stdout)
    jsonschema.validate(value, TAG)
    row = json.loads(invoke(*ask, "--json").stdout)
    assert row["fields"]["品名"].keys() == {"value", "confidence"}
    assert {name: field["value"] for name, field in row["fields"].items()} == value
    cut = invoke(*ask, "--max-new-tokens", 5, status=1)
    assert (cut.stdout, "cut off" in cut.stderr) == ("", True)


@pytest.fixture
def shop(tmp_path):
    rows = [{"image": f"{n}.png", "question": "what", "品名": "茶", "price": n} for n in range(3)]
    folder = write_table(tmp_path / "shop", rows)
    (folder / "schema.json").write_text(json.dumps(TAG))
    return folder


def test_a_run_takes_the_benchmarks_schema_and_another_schema_is_another_run(pair, shop):
    run = ("run", "--model", pair, "--bench", shop, "--max-new-tokens", 60)
    invoke(*run)
    assert "0 answered, 3 from the cache" in invoke(*run, "--schema", shop / "schema.json").stderr
    reordered = TAG | {"properties": dict(reversed(TAG["properties"].items()))}
    invoke(*run, "--schema", json.dumps(reordered))
    invoke(*run, "--schema", "none")
    assert sorted(entry["valid_json"] for entry in report()) == [0, 1, 1]
    assert len({export(entry["name"])[0]["text"] for entry in report()}) == 3


def test_json_that_is_cut_off_fails_and_counts_as_wrong(pair, shop):
    for _ in range(2):
        line = refusal("run", "--model", pair, "--bench", shop, "--max-new-tokens", 5, "--name", "a")
        assert "3 of 3 questions failed" in line
    (entry,) = report()
    assert (entry["pooled"], entry["valid_json"], entry["signs"]["cut_off"]) == (0, 0, 1)
    assert [row["text"] for row in export("a")] == [""] * 3


@pytest.mark.slow
@pytest.mark.usefixtures("one_process")
def test_a_sweep_measures_and_serves_with_the_schema(pair, shop):
    found = json.loads(invoke("sweep", pair, "--bench", shop, "--json", status=1).stdout)
    assert found["outcome"] == "no better than constant"  # its weights are random
    assert report()[0]["valid_json"] == 1
    assert "--schema" in json.dumps(found)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (completion('{"品名": "茶", "price": 5}'), Answered),
        (completion('{"品名": "茶", "price": "5"}'), Failed),
        (completion("It is tea."), Failed),
    ],
)
def test_a_served_model_gets_response_format_and_is_held_to_it(judge, reply, outcome):
    judge.reply = lambda body: reply
    decoding = Decoding(schema=read_schema(TAG))
    with opened(api.Model("gpt-6-sol", base_url=judge.base_url)) as engine:
        (ending,) = endings(engine, {0: question_about(FIRST, "what")}, decoding).values()
    assert isinstance(ending, outcome)
    assert judge.chats[0]["response_format"]["json_schema"] == {
        "name": "answer",
        "schema": TAG,
        "strict": False,
    }
    if outcome is Answered:
        assert (ending.answer.fields["price"].value, ending.answer.confidence) == (5, None)
