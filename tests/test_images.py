import io

import numpy as np
import pytest
from PIL import Image

from edge_heron.runtime.images import decode_image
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


def test_images_as_people_save_them_get_the_same_description(mini):
    ask, question = ("ask", "--model", mini("f16")), "この画像について詳しく説明してください。"
    expected = invoke(*ask, shared("shapes/images/002.png"), question).stdout
    for path in shared("odd-images").iterdir():
        if path.name.startswith("broken"):
            assert path.name in refusal(*ask, path, question)
        else:
            assert invoke(*ask, path, question).stdout == expected, path.name
