import io
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edge_heron.files.image_decoding import decode_image
from edge_heron.files.images import locate
from edge_heron_models.errors import EdgeHeronError
from tests.support import toys
from tests.support.cli import invoke, refusal
from tests.support.data import shared


def saved(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def test_exif_rotation_is_applied():
    upright, exif = toys.picture(0), Image.Exif()
    exif[274] = 6
    sideways = saved(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert decode_image(sideways, "x").tobytes() == upright.tobytes()


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), (255, 255, 255)),
        (Image.new("LA", (4, 4), (9, 255)), (9, 9, 9)),
        (Image.fromarray(np.full((4, 4), 0x8000, np.uint16)), (128, 128, 128)),
    ],
)
def test_other_modes_become_what_a_viewer_shows(image, colour):
    assert decode_image(saved(image), "x").getpixel((0, 0)) == colour


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not an image"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (saved(toys.picture(0), "JPEG")[:900], "damaged"),
        (saved(Image.new("1", (5000, 2))), "thinner than"),
    ],
)
def test_a_bad_image_is_named_with_its_cause(data, cause):
    with pytest.raises(EdgeHeronError, match=f"photo.jpg .*{cause}"):
        decode_image(data, "photo.jpg")


@pytest.mark.slow
def test_images_as_people_save_them_get_the_same_description(mini):
    ask, question = ("ask", "--model", mini("f16")), "この画像について詳しく説明してください。"
    expected = invoke(*ask, shared("shapes/images/002.png"), question).stdout
    for path in shared("odd-images").iterdir():
        if path.name.startswith("broken"):
            assert path.name in refusal(*ask, path, question)
        else:
            assert invoke(*ask, path, question).stdout == expected, path.name


@pytest.mark.slow
def test_read_naively_the_rotated_and_the_transparent_image_would_be_described_wrongly(mini, tmp_path):
    ask, question = ("ask", "--model", mini("f16")), "この画像について詳しく説明してください。"
    for name in ("phone-rotated.JPG", "transparent.png"):
        naive = Image.open(shared(f"odd-images/{name}")).convert("RGB")
        Image.frombytes("RGB", naive.size, naive.tobytes()).save(tmp_path / "naive.png")
        assert (
            invoke(*ask, tmp_path / "naive.png", question).stdout
            != invoke(*ask, shared(f"odd-images/{name}"), question).stdout
        )


def test_heic_is_read_or_the_extra_is_named(monkeypatch):
    pillow_heif, data = pytest.importorskip("pillow_heif"), io.BytesIO()
    pillow_heif.from_pillow(Image.new("RGB", (64, 32), (200, 30, 30))).save(data)
    image = decode_image(data.getvalue(), "x")
    assert (image.size, image.getpixel((9, 9))) == ((64, 32), pytest.approx((200, 30, 30), abs=6))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(EdgeHeronError, match=r"photo is HEIC.*\[heic\]"):
        decode_image(data.getvalue(), "photo")


def test_too_many_pixels_are_refused_from_the_header():
    with pytest.raises(EdgeHeronError, match="9000×9000, too many pixels"):
        decode_image(saved(Image.new("1", (9000, 9000)))[:100], "x")


def test_a_huge_file_is_refused_unread(toy_bundle, tmp_path):
    with (tmp_path / "film.jpg").open("wb") as file:
        file.truncate(10**10)
    assert "larger than 200 MB" in refusal("ask", "--model", toy_bundle, tmp_path / "film.jpg", "What?")


@given(
    st.sampled_from(["PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP"]), st.integers(0, 200), st.binary(max_size=4)
)
def test_a_damaged_file_gives_a_picture_or_a_named_error(kind, place, junk):
    data = saved(toys.picture(0, (24, 16)), kind)
    try:
        outcome = decode_image(data[:place] + junk + data[place + 2 :], "photo").mode
    except EdgeHeronError as error:
        outcome = str(error).split()[0]
    assert outcome in ("RGB", "photo")


def with_exif(image, *entries, kind="JPEG"):
    """Each entry is a tag, a type, a count and four bytes, which need not suit each other."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return saved(
        image, kind, exif=b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4)
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(toys.picture(0, (24, 16)), kind, exif=exif)
    assert (
        decode_image(data, "x").tobytes() == ImageOps.exif_transpose(Image.open(io.BytesIO(data))).tobytes()
    )


@given(
    st.sampled_from([271, 282, 296, 306, 700, 34665, 34853]),
    st.integers(0, 13),
    st.integers(0, 5),
    st.binary(max_size=4),
)
def test_an_odd_tag_leaves_the_photo_upright(tag, kind, count, value):
    data = with_exif(toys.picture(0, (24, 16)), (274, 3, 1, b"\6"), (tag, kind, count, value))
    assert decode_image(data, "x").size == (16, 24)


def test_a_folder_is_listed_once_however_many_names_differ(tmp_path, monkeypatch):
    for number in range(30):
        (tmp_path / f"{number}.PNG").touch()
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder) or iterdir(folder))
    assert [locate(tmp_path, f"{number}.png").exists() for number in range(60)] == [True] * 30 + [False] * 30
    assert listed == [tmp_path]
