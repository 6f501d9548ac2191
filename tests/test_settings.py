"""One class gives each setting its flag, its keyword, its request field and its place in the cache key."""

import inspect
import json
import shlex
import subprocess

import httpx2
import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron import api
from edge_heron.cli.main import cli
from edge_heron.records.decoding import SETTINGS, Decoding, SettingError, settings_of
from edge_heron.reports.reproduce import as_options
from edge_heron.text.escaping import escaped_line, pasteable
from tests.support.cli import export, invoke, refusal, report
from tests.support.conversations import opened
from tests.support.judge import completion
from tests.support.serving import in_this_process, user
from tests.support.toy_gguf import write_pair

WARM = {"temperature": 0.3, "seed": 5}
SAMPLING = {
    "top_k": 2,
    "top_p": 0.05,
    "min_p": 0.9,
    "repeat_penalty": 50.0,
    "presence_penalty": -2.0,
    "frequency_penalty": -2.0,
    "logit_bias": {290: 100.0},
}


@pytest.mark.parametrize("job", ["run", "ask", "sweep", "serve"])
def test_each_setting_is_a_flag_of_its_commands(job):
    names = {each.name for each in cli.commands[job].params}
    assert names & SETTINGS.keys() == set(settings_of(job)) >= SAMPLING.keys()


def test_each_setting_is_a_keyword_and_a_mistyped_one_loads_nothing():
    for function, job in ((api.run, "run"), (api.ask, "ask"), (api.load, "ask")):
        assert inspect.signature(function).parameters.keys() & SETTINGS.keys() == set(settings_of(job))
    for keyword in ("topp", "overlap"):
        with pytest.raises(TypeError, match=keyword):
            api.load("no such model", **{keyword: 1})


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLING)
def test_a_setting_changes_the_answer_alike_in_run_ask_the_api_and_serve(name, tmp_path, bench):
    model, image = write_pair(tmp_path / "pair"), bench / "images/0.png"
    settings = WARM | {name: SAMPLING[name]}
    flags = ("--model", model, "--max-new-tokens", 40, *as_options(settings))
    invoke("run", "--bench", bench, "--limit", 1, "--name", "a", *flags)
    (row,) = export("a")
    with api.load(model, max_new_tokens=40, **WARM) as loaded:
        assert loaded.ask(image, row["prompt"]).text != row["text"]
        assert loaded.ask(image, row["prompt"], **settings).text == row["text"]
    assert json.loads(invoke("ask", image, row["prompt"], *flags, "--json").stdout)["text"] == row["text"]
    with opened(api.Model(model)) as engine, in_this_process(engine) as ((host, port), _):
        body = {"messages": [user(image, row["prompt"])], "max_tokens": 40, **settings}
        reply = httpx2.post(f"http://{host}:{port}/v1/chat/completions", json=body).json()
    assert reply["choices"][0]["message"]["content"] == row["text"]


@pytest.mark.usefixtures("scripted")
def test_each_is_a_run_of_its_own_that_its_reproduce_command_finds_in_the_cache(bench, monkeypatch):
    monkeypatch.chdir(bench.parent)
    for settings in ({}, *({name: value} for name, value in SAMPLING.items()), {"stop": ("。", "-x")}):
        assert api.run("m", bench, **WARM, **settings).answered == 9
    assert len(report()) == 9
    for entry in report():
        assert "0 answered, 9 from the cache" in invoke(*shlex.split(entry["reproduce"][0])[1:]).stderr


def test_equal_settings_have_one_key_however_they_are_written():
    plain = Decoding(temperature=1.0, logit_bias={3: -1.0, 20: 2.0}, stop=("a", "b"))
    other = Decoding(
        temperature=1,
        top_p=1,
        top_k=0,
        logit_bias={"20": 2, "3": "-1"},
        stop=["b", "a"],
        system="",
        min_p=None,
    )
    assert json.dumps(other.settings()) == json.dumps(plain.settings())
    assert Decoding(**json.loads(json.dumps(plain.settings()))) == plain


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["1", "-1", "a"]), inner),
    max_leaves=3,
)


@given(st.sampled_from(list(SETTINGS)), ANY_JSON)
def test_any_value_is_refused_by_name_or_survives_the_cache(name, value):
    try:
        decoding = Decoding(**{name: value})
    except SettingError as error:
        refused = error.name
    else:
        refused = name
        assert Decoding(**json.loads(json.dumps(decoding.settings(), allow_nan=False))) == decoding
    assert refused == name


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("--top-p", 1.5), 2, "--top-p"),
        (("--min-p", "nan"), 2, "--min-p has nan, which should be a finite number"),
        (("--logit-bias", "12"), 2, "ID=BIAS"),
        (("--logit-bias", "cat=1"), 2, "--logit-bias has 'cat', which should be a valid integer"),
        (("--logit-bias", "12=101"), 2, "from -100 to 100"),
        (("--logit-bias", "9999=1"), 1, "this model's ids end at 299"),
    ],
)
def test_a_bad_value_is_refused_under_its_flag(flags, status, cause, tmp_path, bench):
    assert cause in refusal(
        "run", "--model", write_pair(tmp_path / "pair"), "--bench", bench, *flags, status=status
    )


@pytest.mark.usefixtures("scripted")
def test_a_filter_without_a_temperature_is_warned_of(bench):
    assert (
        "greedy and ignores --top-k" in invoke("run", "--model", "m", "--bench", bench, "--top-k", 5).stderr
    )


def test_a_served_model_gets_openais_fields_and_refuses_those_that_a_server_might_ignore(judge, bench):
    judge.reply = lambda body: completion("赤")
    run = ("run", "--model", "gpt-6-sol", "--base-url", judge.base_url, "--bench", bench, "--limit", 1)
    for name in ("top_k", "min_p", "repeat_penalty"):
        assert "--param" in refusal(*run, *as_options({name: SAMPLING[name]}))
    assert (judge.chats, report()) == ([], [])
    sent = {name: SAMPLING[name] for name in ("top_p", "presence_penalty", "frequency_penalty", "logit_bias")}
    invoke(*run, *as_options(WARM | sent))
    assert judge.chats[0].items() >= json.loads(json.dumps(WARM | sent)).items()


@hypothesis.settings(max_examples=25)
@given(st.lists(st.text(st.sampled_from("a赤 \n\t\x1b\u2028'\\$\"0"), max_size=5), min_size=1, max_size=3))
def test_a_command_as_the_terminal_shows_it_gives_the_shell_the_same_words(words):
    shown = pasteable(shlex.join(["printf", "%s\\0", *words]))
    assert escaped_line(shown) == shown
    assert subprocess.check_output(["bash", "-c", shown]).decode().split("\0")[:-1] == words
