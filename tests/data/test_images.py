import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from data.sample_datasets import picture, write
from PIL import Image

from cgda.data.images import NO_DATA, decode
from cgda.data.readers import read_unlabelled
from cgda.data.readers.stock import list_folder
from cgda.errors import CgdaError


def noise(dtype, channels):
    return np.random.default_rng(0).integers(0, 256 if dtype == "uint8" else 30_000, (4, 6, channels)).astype(dtype)


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def tiff(*pages, byteorder="<", bigtiff=False, **options):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, byteorder=byteorder, bigtiff=bigtiff) as file:
        for page in pages:
            file.write(page[..., 0] if page.shape[-1] == 1 else page, metadata=None, **options)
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


RAW, SIGNED = noise("uint16", 1) // 2, noise("uint8", 1).view("int8")
COLOUR = noise("uint16", 3)
FILES = {
    "thumbnail first": (lambda: tiff(noise("uint8", 3)[:2, :3], RAW), RAW),
    "rendering first": (lambda: tiff(noise("uint8", 3), RAW), RAW),
    "overview last": (lambda: tiff(RAW, RAW[::2, ::2]), RAW),
    "white is zero": (lambda: tiff(RAW, photometric="miniswhite"), 65535 - RAW),
    "8-bit white is zero": (lambda: tiff(noise("uint8", 1), photometric="miniswhite"), 255 - noise("uint8", 1)),
    "one bit": (lambda: tiff(RAW > 7000, photometric="minisblack"), (RAW > 7000) * np.uint8(255)),
    "signed bytes": (lambda: tiff(SIGNED), SIGNED.astype("float32")),
    "packed 14-bit": (lambda: tiff(RAW, bitspersample=14), RAW),
    "float16": (lambda: tiff(SIGNED.astype("float16") / 4), SIGNED.astype("float32") / 4),
    "grey with alpha": (lambda: tiff(np.dstack([RAW, RAW * 0]), photometric="minisblack", extrasamples=[2]), RAW),
    "big-endian BigTIFF": (lambda: tiff(RAW, byteorder=">", bigtiff=True), RAW),
    "LZW tiles": (lambda: tiff(RAW, compression="lzw", predictor=True, tile=(16, 16)), RAW),
    "planes": (lambda: tiff(COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), COLOUR),
    "14-bit PGM": (lambda: b"P5\n# camera\n6 4\n16383\n" + RAW.astype(">u2").tobytes(), RAW),
    "PGM as text": (lambda: b"P2 6 4 16383 " + " ".join(map(str, RAW.flat)).encode(), RAW),
    "WebP": (lambda: saved(Image.fromarray(noise("uint8", 3)), "WEBP", lossless=True), noise("uint8", 3)),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_cameras_write_them(name):
    content, pixels = FILES[name]
    np.testing.assert_array_equal(decode(content()), pixels, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_turns_like_a_png(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    expected = decode(saved(Image.fromarray(RAW[..., 0]), "PNG", exif=exif))
    np.testing.assert_array_equal(decode(tiff(RAW, extratags=[(274, "H", 1, orientation)])), expected)


@pytest.mark.parametrize(
    ("dtype", "mark", "tagged", "read"),
    [
        ("float32", np.nan, False, NO_DATA),
        ("float64", -1.7e308, False, NO_DATA),
        ("float32", 500.5, True, NO_DATA),
        ("int16", -1, True, NO_DATA),
        ("uint16", 40_000, True, 0),
    ],
)
def test_no_data_gets_one_value(dtype, mark, tagged, read):
    pixels = RAW.astype(dtype)
    pixels[0] = mark
    found = decode(tiff(pixels, extratags=[(42113, "s", 0, str(mark))] * tagged))
    assert (found[0] == read).all() and (found[1:] == RAW[1:]).all()
    assert found.dtype == ("uint16" if dtype == "uint16" else "float32")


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
        "has 5 bands": tiff(noise("uint16", 5), photometric="minisblack", planarconfig="contig"),
        "several pages": saved(page, "TIFF", save_all=True, append_images=[page]),
    }
    for words, data in refused.items():
        with pytest.raises(CgdaError, match=words):
            decode(data)


def test_listing_images_skips_clutter_and_workspaces(tmp_path):
    names = "a.PNG b/c.Tiff b/._c.png .git/d.png __MACOSX/e.png w/dvc.yaml w/params.yaml w/f.png dvc.yaml params.yaml"
    write(tmp_path, dict.fromkeys(names.split(), b""))
    assert list_folder(tmp_path).images == ["a.PNG", "b/c.Tiff"]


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
