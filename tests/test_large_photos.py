"""Photos that are reduced as they are decoded, and the room that decoding takes."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from edge_heron.files import image_decoding
from edge_heron.files.image_decoding import OutOfMemoryError, decode_image, is_reduced, open_images
from edge_heron.files.images import ImageError
from edge_heron.jobs.serve import limits
from tests.support import toys

pytestmark = pytest.mark.slow


def saved(image, kind, orientation=1, **options):
    data = io.BytesIO()
    exif = Image.Exif()
    exif[274] = orientation
    image.save(data, kind, exif=exif, **options)
    return data.getvalue()


def decoded_whole(data):
    """By Pillow alone, in one piece."""
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def noise(mode, size):
    samples = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 4), np.uint8)
    return Image.fromarray(samples).convert(mode)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "CMYK", {"progressive": True}),
        ("PNG", "RGBA", {}),
        ("PNG", "LA", {}),
        ("PNG", "P", {}),
        ("PNG", "L", {"transparency": 128}),
        ("PNG", "1", {}),
        ("GIF", "L", {"transparency": 128}),
        ("WEBP", "RGBA", {"method": 0}),
        ("TIFF", "RGBA", {"compression": "tiff_deflate"}),
        ("BMP", "RGB", {}),
    ],
)
def test_decoding_in_strips_changes_no_pixel(kind, mode, options, orientation):
    data = saved(noise(mode, (501, 403)), kind, orientation, **options)
    found = decode_image(data, "x")
    expected = decoded_whole(data)
    assert (found.size, found.tobytes()) == (expected.size, expected.tobytes())
    assert not is_reduced(data)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_in_strips_puts_each_where_it_belongs(orientation):
    data = saved(noise("RGB", (45, 71)), "PNG", orientation)
    found = decode_image(data, "x")
    expected = decoded_whole(data)
    assert (found.size, found.tobytes()) == (expected.size, expected.tobytes())


def test_reducing_in_strips_leaves_no_seam(monkeypatch):
    monkeypatch.setattr(image_decoding, "MAX_DECODED_PIXELS", 100_000)
    data = saved(noise("RGBA", (501, 403)), "PNG")
    assert decode_image(data, "x").tobytes() == decoded_whole(data).reduce(2).tobytes()


@pytest.mark.parametrize(
    ("kind", "stored", "decoded", "changed"),
    [
        ("JPEG", (6000, 6000), (6000, 6000), False),
        ("PNG", (6000, 6000), (6000, 6000), False),
        ("JPEG", (6001, 6000), (3001, 3000), True),
        ("PNG", (6001, 6000), (3001, 3000), True),
        ("JPEG", (8064, 6048), (4032, 3024), True),
        ("PNG", (8000, 7999), (2667, 2667), True),
        ("JPEG", (9248, 6936), (4624, 3468), False),  # 0.2.0 halved it too
        ("JPEG", (16320, 12240), (4080, 3060), True),
    ],
)
def test_a_large_picture_is_reduced_and_its_header_says_so(kind, stored, decoded, changed):
    data = saved(Image.new("L" if kind == "JPEG" else "1", stored), kind)
    assert decode_image(data, "x").size == decoded
    assert is_reduced(data) == is_reduced(data[:1000]) == changed


@pytest.mark.parametrize(
    "data", [b"", b"\x89PNG\r\n\x1a\n", saved(Image.new("1", (9000, 9000)), "PNG")[:100]]
)
def test_a_file_that_is_refused_is_not_called_reduced(data):
    assert not is_reduced(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_path_its_bytes_and_the_opened_image_give_the_same_pixels(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(image_decoding, "MAX_DECODED_PIXELS", 100_000)
    path = tmp_path / "photo"
    path.write_bytes(saved(noise("RGB", (501, 403)), kind, orientation=6))
    with Image.open(path) as opened:
        found = open_images([path, path.read_bytes(), opened, opened])
        assert opened.copy().size == (501, 403)
    assert {(image.size, image.tobytes()) for image in found} == {((202, 251), found[0].tobytes())}


def claiming(size, **options):
    """A JPEG's header, which is all that is read before the room is checked."""
    data = saved(Image.new("RGB", (320, 240)), "JPEG", **options)
    return data.replace(b"\0\xf0\1\x40", size[1].to_bytes(2, "big") + size[0].to_bytes(2, "big"), 1)[:700]


@pytest.mark.parametrize("progressive", [False, True])
def test_a_phones_64_megapixel_photo_has_room_beside_the_largest_file(progressive):
    room = limits.IMAGE_ROOM_BYTES - limits.MAX_BODY_BYTES * 3 // 4
    assert is_reduced(claiming((8000, 6000), progressive=progressive))
    with pytest.raises(ImageError, match="damaged image: image file is truncated"):
        decode_image(claiming((9248, 6936), progressive=progressive), "x", room=lambda: room)


def test_a_jpeg_in_several_scans_needs_room_for_all_its_samples():
    photo = noise("RGB", (400, 300))
    room = 9 * 400 * 300
    assert decode_image(saved(photo, "JPEG", subsampling=0), "x", room=lambda: room).size == (400, 300)
    with pytest.raises(ImageError, match="x takes 2 MB to decode, and there is room for 1 MB"):
        decode_image(saved(photo, "JPEG", subsampling=0, progressive=True), "x", room=lambda: room)


def test_an_animated_png_without_room_is_refused_before_pillow_makes_its_canvases(monkeypatch):
    frames = [toys.picture(number, (400, 300)) for number in range(2)]
    data = saved(frames[0], "PNG", save_all=True, append_images=frames[1:])
    monkeypatch.setattr(image_decoding, "_open", None)
    with pytest.raises(ImageError, match="takes 2 MB to decode"):
        decode_image(data, "x", room=lambda: 1_000_000)


@pytest.mark.parametrize("step", ["crop", "getexif"])
def test_running_out_of_memory_is_not_called_damage(monkeypatch, step):
    def exhausted(*_):
        raise MemoryError

    data = saved(toys.picture(0), "PNG")
    monkeypatch.setattr(Image.Image, step, exhausted)
    with pytest.raises(OutOfMemoryError, match="not enough memory to decode photo"):
        decode_image(data, "photo")
