"""Which of a repository's or a folder's GGUF files are run, and which are refused."""

from dataclasses import replace

import pytest

from edge_heron.engines.gguf_files import choose_files, local_pair
from edge_heron.remote.hub import Repository
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256
from tests.support.cli import invoke, refusal
from tests.support.toy_gguf import write_pair

FAULTY = "mradermacher/sarashina2.2-vision-3b-GGUF"
WITH_COMPANIONS = [
    "egret-Q4_0.gguf",
    "egret-Q8_0.gguf",
    "egret-mtp-Q8_0.gguf",
    "imatrix_egret.gguf",
    *(
        f"{kind}-egret-{quant}.gguf"
        for kind in ("mtp", "eagle3", "dflash", "dspark")
        for quant in ("Q8_0", "Q2_K")
    ),
    "mmproj-egret-BF16.gguf",
    "mmproj-egret-Q8_0.gguf",
]
VARIANTS = ["egret-Q4_0.gguf", "egret-QAD-Q4_0.gguf", "egret-imatrix-Q5_0.gguf", "mmproj-F16.gguf"]
FLOATS = ["egret.BF16.gguf", "egret.Q4_K_M.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"]
SPLIT = [f"Q6_K/egret-Q6_K-0000{part}-of-00002.gguf" for part in (1, 2)]
SIZES = ["big/egret-Q8_0.gguf", "big/mmproj-Q8_0.gguf", "small/egret-Q8_0.gguf", "mmproj-F16.gguf"]


def chosen(files, quant=None, mmproj=None, name="owner/egret"):
    return choose_files(Repository(name, "main", None, dict.fromkeys(files, 1)), quant, mmproj)


def folder_of(folder, names):
    for name in names:
        (folder / name).write_bytes(b"GGUF")
    return folder


@pytest.mark.parametrize(
    ("files", "quant", "expected"),
    [
        (WITH_COMPANIONS, None, ["egret-Q8_0.gguf", "mmproj-egret-Q8_0.gguf"]),
        (WITH_COMPANIONS, "q4_0", ["egret-Q4_0.gguf", "mmproj-egret-Q8_0.gguf"]),
        ([*WITH_COMPANIONS, "egret-F16.gguf"], "f16", ["egret-F16.gguf", "mmproj-egret-BF16.gguf"]),
        (FLOATS, "q4_k_m", ["egret.Q4_K_M.gguf", "mmproj-F16.gguf"]),
        (FLOATS, "bf16", ["egret.BF16.gguf", "mmproj-BF16.gguf"]),
        (
            ["egret-MTP-Q5_0.gguf", "imatrix.gguf", "mmproj.gguf"],
            None,
            ["egret-MTP-Q5_0.gguf", "mmproj.gguf"],
        ),
        (VARIANTS, "q4_0", ["egret-Q4_0.gguf", "mmproj-F16.gguf"]),
        (VARIANTS, "qad-q4_0", ["egret-QAD-Q4_0.gguf", "mmproj-F16.gguf"]),
        (VARIANTS, "egret-imatrix-Q5_0.gguf", ["egret-imatrix-Q5_0.gguf", "mmproj-F16.gguf"]),
        ([*SPLIT, *VARIANTS], "q6_k", [*SPLIT, "mmproj-F16.gguf"]),
        ([*SPLIT, *VARIANTS], "egret-Q6_K", [*SPLIT, "mmproj-F16.gguf"]),
        (SIZES, "big/egret-Q8_0.gguf", ["big/egret-Q8_0.gguf", "big/mmproj-Q8_0.gguf"]),
        (SIZES, "small/egret-Q8_0.gguf", ["small/egret-Q8_0.gguf", "mmproj-F16.gguf"]),
    ],
)
def test_a_listing_gives_the_model_and_its_mmproj_in_any_order(files, quant, expected):
    assert chosen(files, quant) == chosen(reversed(files), quant) == expected


@pytest.mark.parametrize(
    ("files", "quant"),
    [(WITH_COMPANIONS, "q2_k"), (SIZES, "q8_0"), (["egret-2B-Q8_0.gguf", "egret-4B-Q8_0.gguf"], None)],
)
def test_neither_a_draft_nor_a_guess_stands_in_for_the_model(files, quant):
    with pytest.raises(EdgeHeronError, match="choose one model"):
        chosen(files, quant)


@pytest.mark.parametrize("name", ["gemma-4-e4b", "gemma-4-e2b"])
def test_gemma_4_is_downloaded_without_its_draft_model(hub, bench, tmp_path, name):
    listed = catalogue.look_up_pair(name)
    stem = listed.repository.partition("/")[2].removesuffix("-GGUF")
    model = write_pair(tmp_path / "pair", name=f"{stem}-Q4_0")
    mmproj = model.with_name("mmproj-toy-f16.gguf").rename(model.with_name(f"mmproj-{stem}-Q8_0.gguf"))
    hub.repositories[listed.repository] = folder_of(model.parent, [f"mtp-{model.name}"])
    invoke("ask", "--model", name, bench / "images/0.png", "What?", "--max-new-tokens", 1)
    assert sorted(hub.downloads) == [model.name, mmproj.name]


def test_a_folder_is_read_as_a_listing_is_and_a_named_file_wins(tmp_path):
    folder = folder_of(tmp_path, [*WITH_COMPANIONS, "._egret-Q8_0.gguf"])
    pair = local_pair(folder, None)
    assert [pair.parts[0].name, pair.mmproj.name] == chosen(WITH_COMPANIONS)
    assert local_pair(folder / "egret-mtp-Q8_0.gguf", None).label == "egret-mtp-Q8_0"


@pytest.mark.parametrize(
    ("other", "cause"), [("ibis-Q4_K_M.gguf", "3 GGUF models"), ("mmproj-ibis-F16.gguf", "3 mmproj files")]
)
def test_a_folder_of_unrelated_models_is_not_guessed_at(tmp_path, other, cause):
    with pytest.raises(EdgeHeronError, match=cause):
        local_pair(folder_of(tmp_path, [*WITH_COMPANIONS, other]), None)


@pytest.mark.parametrize("command", ["run", "ask", "sweep", "serve"])
@pytest.mark.parametrize("place", ["repository", "mirror", "folder"])
def test_the_faulty_gguf_is_refused_before_any_download(hub, bench, tmp_path, command, place):
    (tmp_path / "files").mkdir()
    names = ["sarashina2.2-vision-3b.Q4_K_M.gguf", "sarashina2.2-vision-3b.mmproj-f16.gguf"]
    folder = folder_of(tmp_path / "files", names)
    hub.repositories = {FAULTY: folder, "owner/mirror": folder}
    model = {"repository": f"{FAULTY}:q4_k_m", "mirror": "owner/mirror", "folder": folder}[place]
    arguments = {
        "run": ("--model", model, "--bench", bench),
        "ask": ("--model", model, bench / "images/0.png", "What?"),
        "sweep": (model, "--bench", bench),
        "serve": ("--model", model, "--port", 0),
    }
    assert f"{FAULTY} are known to answer wrongly" in refusal(command, *arguments[command])
    assert hub.downloads == []


def test_a_renamed_copy_is_refused_and_a_namesake_runs(bench, tmp_path, monkeypatch):
    model = write_pair(tmp_path / "pair", name="my-sarashina2.2-vision-3b-Q8_0")
    ask = ("ask", "--model", model, bench / "images/0.png", "What?", "--max-new-tokens", 1)
    assert "Warning" not in invoke(*ask).stderr
    assert chosen(VARIANTS, "q4_0", name="owner/sarashina2.2-vision-3b-GGUF")
    checksums = frozenset({file_sha256(model.with_name("mmproj-toy-f16.gguf"))})
    monkeypatch.setattr(catalogue, "FAULTY_PAIRS", [replace(catalogue.FAULTY_PAIRS[0], checksums=checksums)])
    assert "known to answer wrongly" in refusal(*ask)
