"""`package`, and a package on another machine."""

import json
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import openai
import pytest
from PIL import Image

from edge_heron import api
from edge_heron.engines.packages import RecordedAnswer, read_package
from edge_heron.jobs.package.replay import agrees
from edge_heron_models.hashing import file_sha256
from tests.support.cli import invoke, refusal, report, texts
from tests.support.made_up import write_table
from tests.support.serving import serving, user
from tests.support.toy_gguf import write_pair

pytestmark = pytest.mark.slow
SCHEMA = {"type": "object", "properties": {"unit": {"enum": ["yen", "kWh"]}}, "required": ["unit"]}


@pytest.fixture
def shop(tmp_path):
    return write_table(
        tmp_path / "shop", [{"image": f"{n}.png", "question": "what", "answer": n} for n in range(4)]
    )


@pytest.fixture
def packaged(toy_smolvlm, converted, shop, tmp_path, monkeypatch):
    """A package that has been moved, to a home that has nothing; and the answers of its run."""
    settings = ("--no-tiling", "--max-new-tokens", 5, "--prompt", "say {question}", "--system", "red")
    invoke("run", "--model", converted(toy_smolvlm, "q8_0"), "--bench", shop, *settings, "--name", "r")
    answers = list(texts("r").values())
    invoke("package", "r", "--out", tmp_path / "made")
    monkeypatch.setenv("EDGE_HERON_HOME", str(tmp_path / "other-home"))
    return Path(shutil.move(tmp_path / "made", tmp_path / "on device")), answers


def test_it_answers_as_its_run_did_with_no_other_setting(packaged, shop, toy_smolvlm, converted):
    folder, answers = packaged
    photos = [shop / f"{n}.png" for n in range(4)]
    with api.load(folder) as model:
        assert [model.ask(photo).text for photo in photos] == answers
    assert api.ask(converted(toy_smolvlm, "q8_0"), photos[0], "what", max_new_tokens=5).text != answers[0]
    assert json.loads(invoke("ask", photos[1], "--model", folder, "--json").stdout)["text"] == answers[1]
    invoke("run", "--model", folder, "--bench", shop, "--name", "again")
    assert list(texts("again").values()) == answers


def test_a_server_needs_no_flag_and_says_when_a_request_overrides_a_setting(packaged, shop):
    folder, answers = packaged
    with serving(folder) as (url, process):
        client = openai.OpenAI(base_url=url, api_key="unused")

        def ask(question, *before, **settings):
            messages = [*before, user(shop / "2.png", question)]
            choice = client.chat.completions.create(model="any", messages=messages, **settings).choices[0]
            return choice.message.content, choice.model_extra["overrides"]

        assert ask("what", temperature=0, top_p=0.9) == ask("") == (answers[2], [])
        assert ask("why", {"role": "system", "content": "blue"}, max_tokens=2)[1] == [
            "max_new_tokens",
            "system",
            "question",
        ]
        assert "max_new_tokens, system, question" in process.stderr.readline()
        assert ask("why")[1] == ["question"]
        assert ask("what", temperature=0.7)[1] == ["temperature"]
        assert process.stderr.readline().endswith("hold: temperature\n")
        assert ask("what", user(shop / "1.png", "what"), {"role": "assistant", "content": "red"})[1] == [
            "images",
            "history",
        ]
        assert process.stderr.readline().endswith("hold: images, history\n")


def test_python_and_flags_say_so_too_and_the_image_size_is_fixed(packaged, shop):
    folder, _ = packaged
    notices = []
    with api.load(folder, on_event=notices.append) as model:
        assert model.ask(shop / "0.png", "what", temperature=1).overrides == ("temperature",)
        assert model.ask([shop / "0.png", shop / "1.png"]).overrides == ("images",)
    assert [notice.topic for notice in notices] == ["override"] * 2
    ask = ("ask", shop / "0.png", "what", "--model", folder)
    assert "may not hold: prompt" in invoke(*ask, "--prompt", "{question}").stderr
    for flags in (["--tiling"], ["--max-image-tokens", 64]):
        assert "image size that were measured" in refusal(*ask, *flags)
    assert "is a package" in refusal("sweep", folder, "--bench", shop)


def test_doctor_replays_its_questions_and_notices_other_answers(packaged, monkeypatch):
    folder, _ = packaged
    assert invoke("doctor", "--model", folder).stdout.count("the same answer") == 3
    monkeypatch.setattr("edge_heron.records.decoding.Decoding.asked", lambda *_, **__: "something else")
    assert "does not answer here as it did" in refusal("doctor", "--model", folder)


def test_only_a_near_tie_excuses_another_token():
    def answer(tokens, ties):
        return RecordedAnswer(
            images=[], question="", text="", tokens=list(tokens), near_ties=[list(t) for t in ties]
        )

    then = answer("abc", ["", "x", ""])
    assert agrees(then, answer("axy", ["", "b", ""]))
    assert not agrees(then, answer("axy", ["", "", ""]))
    assert not agrees(then, answer("aby", ["", "x", "c"]))
    assert not agrees(then, answer("ab", ["", "x"]))


def test_a_changed_package_is_refused(packaged, shop, converted, toy_smolvlm):
    folder, _ = packaged
    ask = ("ask", shop / "0.png", "--model", folder)
    record = (folder / "edge-heron.json").read_text(encoding="utf-8")
    for text, cause in ((record.replace("say {", "tell {"), "was edited"), (record[:50], "not valid JSON")):
        (folder / "edge-heron.json").write_text(text, encoding="utf-8")
        assert cause in refusal(*ask)
    (folder / "edge-heron.json").unlink()
    assert "copy the package again" in refusal(*ask)
    (folder / "edge-heron.json").write_text(record.replace("\n", "\r\n"), encoding="utf-8-sig")
    invoke(*ask)
    shutil.rmtree(folder / "model")
    shutil.copytree(converted(toy_smolvlm, "f16"), folder / "model")
    assert "not the model that was packaged" in refusal(*ask)


def test_it_holds_the_users_photos_only_when_asked_and_no_path_of_theirs(shop, tmp_path):
    def pixels(folder):
        return {np.asarray(Image.open(path).convert("RGB")).tobytes() for path in folder.rglob("*.png")}

    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    pair = write_pair(tmp_path / "pair")
    invoke("run", "--model", pair, "--bench", shop, "--schema", tmp_path / "schema.json")
    invoke("package", shop, "--out", tmp_path / "plain")
    invoke("package", shop, "--out", tmp_path / "full", "--with-photos", "--lang", "ja")
    assert (
        len(pixels(tmp_path / "plain") & pixels(shop)),
        len(pixels(tmp_path / "full") & pixels(shop)),
    ) == (0, 3)
    small = (path for path in (tmp_path / "plain").iterdir() if path.is_file())
    assert not any(str(tmp_path) in path.read_text(encoding="utf-8") for path in small)
    assert "ライセンス" in (tmp_path / "full/card.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "plain/schema.json").read_bytes()) == SCHEMA
    answer = api.ask(tmp_path / "plain", shop / "0.png")
    assert (answer.fields["unit"].value in ("yen", "kWh"), answer.needs_review) == (True, None)
    sure = read_package(tmp_path / "plain").model_copy(update={"threshold": answer.confidence})
    for threshold, review in ((answer.confidence, False), (answer.confidence + 1e-4, True)):
        sure.model_copy(update={"threshold": threshold}).write(tmp_path / "plain")
        assert api.ask(tmp_path / "plain", shop / "0.png").needs_review is review
    assert api.ask(tmp_path / "plain", shop / "0.png", "why").needs_review is None


def test_a_sweeps_choice_is_packaged_with_its_card_unless_it_chose_nothing(
    mini, shapes_by_rule, one_process, tmp_path
):
    sweep = ("sweep", mini("f16"), "--quant", "q8_0", "--bench", shapes_by_rule)
    invoke(*sweep, "--min-score", 99, status=1)
    assert "recommends nothing" in refusal("package", "--out", tmp_path / "a")
    invoke(*sweep, "--min-score", 50)
    assert invoke("package", "--out", tmp_path / "a").stdout.startswith("Ship heron-git-mini q8_0.")
    assert "30 of 30 right" in (tmp_path / "a/card.html").read_text(encoding="utf-8")
    assert "already exists" in refusal("package", "--out", tmp_path / "a")
    assert "cannot run Heron-GIT" in refusal("package", "--out", tmp_path / "b", "--format", "llama.cpp")
    assert not (tmp_path / "b").exists()


def test_only_the_weights_that_answered_are_packaged(
    bundle, converted, toy_checkpoint, shop, imported, tmp_path
):
    invoke("run", "--model", bundle, "--bench", shop, "--max-new-tokens", 1, "--name", "r")
    moved = shutil.move(bundle, tmp_path / "moved")
    shutil.copytree(converted(toy_checkpoint, "q8_0"), bundle)
    assert "no longer has the weights" in refusal("package", "r", "--out", tmp_path / "p")
    invoke("package", "r", "--out", tmp_path / "p", "--model", moved)
    (other,) = (entry["name"] for entry in report() if entry["name"] != "r")
    assert "not answered by a local model" in refusal("package", other, "--out", tmp_path / "q")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_its_unit(packaged, tmp_path):
    unit = (packaged[0] / "edge-heron.service").read_text()
    (tmp_path / "a.service").write_text(
        unit.replace("/opt/edge-heron/app/.venv/bin/edge-heron", shutil.which("true"))
    )
    checked = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "a.service"], capture_output=True, text=True
    )
    assert (checked.returncode, "a.service" in checked.stderr) == (0, False), checked.stderr


def test_a_pair_goes_to_llama_cpp_unchanged_with_its_settings_and_the_effect_of_resizing(shop, tmp_path):
    pair = write_pair(tmp_path / "pair")
    invoke(
        "run",
        "--model",
        pair,
        "--bench",
        shop,
        "--max-new-tokens",
        4,
        "--prompt",
        "say {question}",
        "--system",
        "red",
    )
    invoke("package", shop, "--out", tmp_path / "plain", "--format", "llama.cpp")
    assert "answers" not in json.loads((tmp_path / "plain/resizing.json").read_bytes())
    assert not any(b"0.png" in path.read_bytes() for path in (tmp_path / "plain").iterdir())
    said = invoke("package", shop, "--out", tmp_path / "out", "--format", "llama.cpp", "--with-photos").stdout
    assert file_sha256(tmp_path / "out/model.gguf") == file_sha256(pair)
    found = json.loads((tmp_path / "out/resizing.json").read_bytes())
    assert found["changed"] == sum(a["measured"].strip() != a["llama.cpp"].strip() for a in found["answers"])
    assert f"{found['changed']} of 4 answers changed" in said
    request = json.loads((tmp_path / "out/request.json").read_bytes())
    assert (request["temperature"], request["messages"][1]["content"][1]["text"]) == (0, "say what")
    assert 'SYSTEM """red"""' in (tmp_path / "out/Modelfile").read_text()


def test_smolvlm_goes_to_llama_cpp_with_the_measured_tensors_and_a_vocabulary(
    smolvlm, converted, shop, tmp_path
):
    bundle = converted(smolvlm, "q8_0", "int8", "--no-check")
    invoke("run", "--model", bundle, "--bench", shop, "--no-tiling", "--max-new-tokens", 4, "--limit", 1)
    out = ("package", shop, "--out", tmp_path / "out", "--format", "llama.cpp")
    assert "as --source" in refusal(*out)
    invoke(*out, "--source", smolvlm, "--with-photos")
    ours, stock = (gguf.GGUFReader(path) for path in (bundle / "decoder.gguf", tmp_path / "out/model.gguf"))
    assert all(np.array_equal(a.data, b.data) for a, b in zip(ours.tensors, stock.tensors, strict=True))
    assert {"tokenizer.ggml.tokens", "tokenizer.chat_template"} <= stock.fields.keys()
    assert json.loads((tmp_path / "out/resizing.json").read_bytes())["answers"][0]["llama.cpp"]
