import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from data.sample_datasets import picture, write
from PIL import Image

from cgda.data.images import decode
from cgda.data.readers import read_unlabelled
from cgda.data.readers.survey import survey
from cgda.errors import CgdaError


def noise(dtype, channels):
    return np.random.default_rng(0).integers(0, 256 if dtype == "uint8" else 30_000, (4, 6, channels)).astype(dtype)


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        (".bmp", "uint8"),
        (".png", "uint8"),
        (".png", "uint16"),
        (".tif", "uint8"),
        (".tif", "uint16"),
        (".tif", "float32"),
    ],
)
def test_values_are_untouched(suffix, dtype, channels):
    pixels = noise(dtype, channels)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
    np.testing.assert_array_equal(
        decode(cv2.imencode(suffix, pixels[..., ::-1], options)[1].tobytes()), pixels, strict=True
    )


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_signed_pixels_become_floats(dtype):
    pixels = -noise(dtype, 1)
    np.testing.assert_array_equal(
        decode(cv2.imencode(".tif", pixels)[1].tobytes()), pixels.astype("float32"), strict=True
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_exif_rotation_is_applied_once(kind, dtype):
    pixels = noise(dtype, 1)
    data = saved(Image.fromarray(pixels[..., 0]), kind, exif=turned())
    np.testing.assert_array_equal(decode(data), np.rot90(pixels, -1))


def test_deep_colour_with_alpha_is_rotated_too():
    pixels = noise("uint16", 4)
    data = cv2.imencode(".png", pixels)[1].tobytes()
    data = data[:33] + chunk(b"eXIf", turned().tobytes()[6:]) + data[33:]
    np.testing.assert_array_equal(decode(data), np.rot90(pixels[..., 2::-1], -1))


@pytest.mark.parametrize(("mode", "kind"), [("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "TIFF"), ("CMYK", "JPEG")])
def test_other_colour_modes_become_rgb(mode, kind):
    data = saved(Image.new("RGB", (3, 2), (255, 0, 51)).convert(mode), kind)
    np.testing.assert_allclose(decode(data), np.full((2, 3, 3), (255, 0, 51)), atol=2)


def test_refusals():
    huge = (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )
    page = Image.new("L", (2, 2))
    refused = {
        "over the limit": huge,
        "not a PNG": b"version https://git-lfs",
        "damaged": picture(kind="JPEG")[:-200],
        "NaN": saved(Image.new("F", (2, 2), float("nan")), "TIFF"),
        "several pages": saved(page, "TIFF", save_all=True, append_images=[page]),
    }
    for words, data in refused.items():
        with pytest.raises(CgdaError, match=words):
            decode(data)


def test_listing_images_skips_clutter_and_workspaces(tmp_path):
    names = "a.PNG b/c.Tiff b/._c.png .git/d.png __MACOSX/e.png w/dvc.yaml w/params.yaml w/f.png dvc.yaml params.yaml"
    write(tmp_path, dict.fromkeys(names.split(), b""))
    assert survey(tmp_path).images == ["a.PNG", "b/c.Tiff"]


def test_frames_are_described_by_their_pixels(tmp_path):
    grey = Image.fromarray(noise("uint8", 1)[..., 0])
    images = [
        grey,
        grey.convert("RGB"),
        Image.fromarray(noise("uint8", 3)),
        Image.fromarray(noise("uint16", 1)[..., 0]),
    ]
    frames = read_unlabelled(
        write(tmp_path, {f"{i}.tif": saved(image, "PNG") for i, image in enumerate(images)})
    ).frames
    assert frames["colour"].tolist() == [False, False, True, False]
    assert frames["bits"].tolist() == [8, 8, 8, 16]
    assert frames["digest"].duplicated().tolist() == [False, True, False, False]
    assert (set(frames["width"]), set(frames["height"])) == ({6}, {4})
