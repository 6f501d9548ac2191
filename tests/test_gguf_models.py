"""Any GGUF with an mmproj file, through llama.cpp's mtmd."""

import base64
import io
from contextlib import closing

import pytest
from llama_cpp import Llama, mtmd_cpp
from llama_cpp.llama_chat_format import MTMDChatHandler
from PIL import Image

from edge_heron import api
from edge_heron_models import catalogue
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import read_rows
from tests.support.toy_gguf import KINDS, SIDE, write_pair

SHORT = ("--max-new-tokens", 6)


@pytest.fixture
def model(tmp_path):
    return write_pair(tmp_path / "pair")


def one_at_a_time(model, bench, as_gemma_3=False):
    """Gemma 3's processor stretches an image to a square and puts blank lines around it, unlike llama.cpp."""
    handler = MTMDChatHandler(str(model.with_name("mmproj-toy-f16.gguf")), verbose=False)
    around = "\n\n" if as_gemma_3 else ""
    with closing(Llama(str(model), chat_handler=handler, n_ctx=2048, verbose=False)) as llama:
        for row in read_rows(bench / "questions_ja.jsonl"):
            image, file = Image.open(bench / "images" / row["image"]), io.BytesIO()
            (image.resize((SIDE, SIDE), Image.Resampling.BILINEAR) if as_gemma_3 else image).save(file, "PNG")
            data = base64.b64encode(file.getvalue()).decode()
            content = [
                {"type": "text", "text": around},
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
                {"type": "text", "text": around + row["text"]},
            ]
            messages = [{"role": "user", "content": content}]
            reply = llama.create_chat_completion(messages, temperature=0, max_tokens=6)
            yield reply["choices"][0]["message"]["content"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_sharing_the_image_gives_the_answers_of_asking_one_at_a_time(tmp_path, bench, kind):
    model = write_pair(tmp_path / "pair", kind)
    invoke("run", "--model", model, "--bench", bench, "--name", "toy", *SHORT)
    ours = list(texts("toy").values())
    assert ours == list(one_at_a_time(model, bench, as_gemma_3=KINDS[kind][1] == "gemma3"))
    assert len(set(ours)) > 3  # the image and the question both matter


def test_each_image_is_encoded_once(model, bench, monkeypatch):
    invoke("doctor", "--model", model)  # the self-test encodes an image of its own
    encoded, encode = [], mtmd_cpp.mtmd_encode_chunk
    monkeypatch.setattr(mtmd_cpp, "mtmd_encode_chunk", lambda *given: encoded.append(1) or encode(*given))
    invoke("run", "--model", model, "--bench", bench, "--limit", 1, *SHORT)
    views = len(encoded)
    invoke("run", "--model", model.parent, "--bench", bench, "--name", "all", "--max-new-tokens", 2)
    assert len(encoded) == views + 3 * views
    assert export("all")[0]["metadata"]["backend"]["encoder"] == "CPU"


def test_other_weights_under_the_same_name_never_hit_an_old_answer(model, bench):
    invoke("run", "--model", model, "--bench", bench, *SHORT)
    write_pair(model.parent, seed=1)
    assert "9 answered, 0 from the cache" in invoke("run", "--model", model, "--bench", bench, *SHORT).stderr
    assert len(report()) == 2


def test_a_control_token_in_a_question_stays_text(model, bench):
    plain, spelled = (
        api.ask(model, bench / "images/0.png", question, max_new_tokens=1).prompt_tokens
        for question in ("a123z", "</s>z")
    )
    assert plain == spelled


def test_another_models_mmproj_is_refused_before_llama_cpp_aborts(tmp_path, bench, monkeypatch):
    monkeypatch.setattr("tests.support.toy_gguf.CONTROL", ["<s>", "</s>"])
    model = write_pair(tmp_path / "pair")
    assert "needs tokens that this model lacks" in refusal("run", "--model", model, "--bench", bench)


def test_a_hub_name_downloads_one_model_once(hub, model, bench):
    write_pair(model.parent, name="toy-Q4_K_M", seed=1)
    hub.repositories["owner/toy-GGUF"] = model.parent
    invoke("run", "--model", "owner/toy-GGUF:q8_0", "--bench", bench, "--limit", 1, *SHORT)
    assert sorted(hub.downloads) == ["mmproj-toy-f16.gguf", "toy-Q8_0.gguf"]
    hub.requests.clear()
    invoke("run", "--model", "owner/toy-GGUF:q8_0", "--bench", bench, *SHORT)
    assert (hub.downloads, report()[0]["answered"]) == ([], 9)
    assert "it has toy-Q4_K_M.gguf, toy-Q8_0.gguf" in refusal(
        "run", "--model", "owner/toy-GGUF:q2_k", "--bench", bench
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda model: model.with_name("mmproj-toy-f16.gguf").unlink(), "no mmproj file"),
        (lambda model: model.write_text("<html>"), "is not a GGUF file"),
        (lambda model: model.write_bytes(model.read_bytes()[:30000]), "llama.cpp cannot load"),
        (lambda model: write_pair(model.parent, template=None), "has no chat template"),
        (lambda model: write_pair(model.parent, template="{{ 1 / 0 }}"), "cannot be used"),
        (lambda model: model.with_name("mmproj-toy-f16.gguf").write_bytes(b"GGUF" + bytes(9)), "cannot use"),
    ],
)
def test_a_faulty_pair_is_refused_in_one_line(model, bench, damage, cause):
    damage(model)
    line = refusal("ask", "--model", model, bench / "images/0.png", "What?")
    assert cause in line
    assert str(model.parent) in line


def test_a_catalogue_name_fetches_its_own_files_at_its_revision_and_says_the_licence(hub, model, bench):
    listed = catalogue.look_up_pair("qwen3-vl-4b")
    model.with_name("Qwen3VL-4B-Instruct-Q4_K_M.gguf").write_bytes(model.read_bytes())
    model.with_name(listed.mmproj).write_bytes(model.with_name("mmproj-toy-f16.gguf").read_bytes())
    hub.repositories[listed.repository] = model.parent
    said = invoke("run", "--model", "Qwen3-VL-4B", "--bench", bench, "--limit", 1, *SHORT).stderr
    assert sorted(hub.downloads) == ["Qwen3VL-4B-Instruct-Q4_K_M.gguf", listed.mmproj]
    assert listed.revision in hub.requests[0].path
    assert "Apache-2.0" in said
    assert "runs as it is" in refusal("convert", "lfm3-vl-2b", "--out", bench / "out")
    assert "3.0 GB to download, Apache-2.0" in invoke("list", "catalogue").stdout


def test_a_model_with_no_mmproj_file_answers_text_as_llama_cpp_does_and_refuses_images(model, bench):
    with closing(Llama(str(model), n_ctx=256, verbose=False)) as llama:
        reply = llama.create_chat_completion(
            [{"role": "user", "content": "why so"}], temperature=0, max_tokens=6
        )
    expected = reply["choices"][0]["message"]["content"]
    assert invoke("ask", "why so", "--model", model, "--mmproj", "none", *SHORT).stdout == expected + "\n"
    model.with_name("mmproj-toy-f16.gguf").unlink()
    with api.load(model, max_new_tokens=6) as loaded:
        loaded.warm_up()
        answer = loaded.ask(None, "why so")
    assert (answer.text, answer.image_tokens, answer.backend.encoder) == (expected, 0, "none")
    for command in (("run", "--model", model), ("sweep", model, "--quant", "q8_0")):
        assert "takes only text" in refusal(*command, "--bench", bench)
    assert report() == []


def test_a_forgotten_question_is_not_taken_for_text_to_answer(model, bench):
    assert "and then a question" in refusal("ask", bench / "images/0.png", "--model", model, status=2)
