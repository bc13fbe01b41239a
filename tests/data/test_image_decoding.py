"""Every valid image gives its pixels or a reason, in training and in a SavedModel alike."""

import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from fmeasure_keras.data.images._decoding import decode_pixels
from fmeasure_keras.data.images._graph_decoding import graph_decoder

from support import GRADIENT, encode

pytestmark = pytest.mark.colab

SERVED = ["RGB JPEG", "L JPEG", "CMYK JPEG", "RGBA PNG", "LA PNG", "P PNG", "1 PNG", "P GIF"]
SERVED += ["RGB BMP", "RGBA BMP", "P BMP", "L BMP", "RGB WEBP", "RGBA WEBP"]
NOT_SERVED = ["1 BMP", "RGB TIFF", "CMYK TIFF", "P TIFF", "RGB AVIF", "RGB JPEG2000", "RGB PPM"]


def in_graph(contents):
    return graph_decoder(None)(contents).numpy()


def assert_decoded_like_pillow(contents):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB")
    np.testing.assert_array_equal(decode_pixels(contents), expected)
    np.testing.assert_allclose(in_graph(contents), expected, atol=1)


@pytest.mark.parametrize("kind", SERVED)
def test_colour_modes(kind):
    assert_decoded_like_pillow(encode(*kind.split()))


def test_lossless_webp():
    assert_decoded_like_pillow(encode("RGB", "WEBP", lossless=True))


@pytest.mark.parametrize("format", ["BMP", "PNG", "GIF"])
def test_a_palette_gives_its_colours(format):
    image = Image.frombytes("P", (3, 1), bytes([1, 2, 0]))
    image.putpalette([0, 0, 200, 255, 0, 0, 10, 20, 30])
    image.save(file := io.BytesIO(), format)
    for decode in (decode_pixels, in_graph):
        assert decode(file.getvalue()).tolist() == [[[255, 0, 0], [10, 20, 30], [0, 0, 200]]]


@pytest.mark.parametrize("kind", NOT_SERVED)
def test_other_kinds_are_read_from_files_and_named_by_a_saved_model(kind):
    mode, format = kind.split()
    expected = np.asarray(Image.fromarray(GRADIENT).convert(mode).convert("RGB"))
    contents = encode(mode, format)
    np.testing.assert_allclose(decode_pixels(contents), expected, atol=12 * (format == "AVIF"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="SavedModel reads"):
        in_graph(contents)


def png_chunk(kind, data):
    return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", zlib.crc32(kind + data))


def test_a_pngs_metadata_never_stops_it():
    png = encode("RGB", "PNG")
    profile = png_chunk(b"iCCP", b"large\0\0" + zlib.compress(bytes(2**21)))
    text_named_exif = png_chunk(b"zTXt", b"exif\0\0" + zlib.compress(b"text"))
    wrong_checksum = png_chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)
    for chunk in (profile, text_named_exif, wrong_checksum):
        np.testing.assert_array_equal(decode_pixels(png[:33] + chunk + png[33:]), GRADIENT)


def test_rarer_files_give_the_same_pixels_in_both_decoders():
    turning = b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x0112, 4, 1, 6, 0)
    turned = encode("RGB", "JPEG", exif=b"Exif\0\0" + turning)
    png, padding = encode("RGB", "PNG"), png_chunk(b"paDd", bytes(2**18))
    heights = {
        turned: 40,
        encode("RGB", "JPEG") + turned: 24,
        png[:-12] + padding + png_chunk(b"eXIf", turning) + png[-12:]: 40,
        encode("CMYK", "JPEG").replace(b"Adobe", b"Other"): 24,
        encode("RGB", "BMP") + bytes(100): 24,
    }
    for contents, height in heights.items():
        assert len(decode_pixels(contents)) == height
        np.testing.assert_allclose(decode_pixels(contents), in_graph(contents), atol=1)


def test_a_compressed_bmp_is_never_misread():
    # Two pixels of colour 1, and the end of the image.
    data, palette = bytes([2, 1, 0, 1]), bytes([0, 0, 0, 0, 0, 0, 255, 0])
    info = struct.pack("<IiiHHIIiiII", 40, 2, 1, 1, 8, 1, len(data), 0, 0, 2, 0)
    contents = b"BM" + struct.pack("<III", 66, 0, 62) + info + palette + data
    assert decode_pixels(contents).tolist() == [[[255, 0, 0]] * 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="only if it is uncompressed"):
        in_graph(contents)


def test_an_animation_gives_its_first_frame():
    later = {"save_all": True, "append_images": [Image.fromarray(255 - GRADIENT)]}
    assert_decoded_like_pillow(encode("P", "GIF", **later))
    webp = encode("RGB", "WEBP", lossless=True, **later)
    np.testing.assert_array_equal(decode_pixels(webp), GRADIENT)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no animated WebP"):
        in_graph(webp)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (encode("F", "TIFF"), "range is not known"),
        (encode("RGB", "TIFF")[:12], "a TIFF of floats or of many bands"),
        (encode("RGB", "EPS"), "not a kind of JPEG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "not a kind of JPEG"),
        (b"", "not a kind of JPEG"),
        (encode("RGB", "JPEG")[:-60], "truncated"),
    ],
    ids=["float", "tiff", "eps", "heic", "empty", "cut"],
)
def test_what_cannot_be_read_has_a_reason(contents, message, recwarn):
    with pytest.raises(ValueError, match=message):
        decode_pixels(contents)
    # TensorFlow's own decoder names a JPEG that is cut short.
    reason = "jpeg|JPEG data" if message == "truncated" else "SavedModel reads"
    with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
        in_graph(contents)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("byte_order", "<>")
def test_exif_rotation(format, byte_order):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = byte_order
        exif.update({0x010F: "A camera", 0x0112: orientation})
        assert_decoded_like_pillow(encode("RGB", format, exif=exif))


@pytest.mark.parametrize("format", ["TIFF", "AVIF"])
def test_other_formats_are_turned_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = decode_pixels(encode("RGB", format, exif=exif))
    np.testing.assert_allclose(pixels, np.rot90(GRADIENT, -1), atol=12)


@pytest.mark.parametrize("exif", [b"II*\0\xff\xff\xff\xff", b"nonsense"])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_broken_exif_is_no_rotation(format, exif, recwarn):
    contents = encode("RGB", format, exif=b"Exif\0\0" + exif)
    assert decode_pixels(contents).shape == in_graph(contents).shape == (24, 40, 3)


def with_sides_of_13000(kind):
    format, side = kind.split()[0], 13000
    contents = bytearray(encode("RGB", format, lossless="lossless" in kind))
    start, field = {
        "PNG": (16, struct.pack(">II", side, side)),
        "GIF": (6, struct.pack("<HH", side, side)),
        "BMP": (18, struct.pack("<ii", side, -side)),
        "JPEG": (contents.find(b"\xff\xc0") + 5, struct.pack(">HH", side, side)),
        "WEBP": (26, struct.pack("<HH", side, side)),
        "WEBP lossless": (21, struct.pack("<I", (side - 1) * (1 + 2**14))),
    }[kind]
    contents[start : start + len(field)] = field
    if format == "PNG":
        contents[29:33] = struct.pack(">I", zlib.crc32(contents[12:29]))
    return bytes(contents)


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "JPEG", "WEBP", "WEBP lossless"])
def test_too_many_pixels_are_refused_before_decoding(kind, recwarn):
    contents = with_sides_of_13000(kind)
    with pytest.raises(ValueError, match="more than 150,000,000 pixels"):
        decode_pixels(contents)
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 150,000,000 pixels"):
        in_graph(contents)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize(("ink", "background"), [(0, 255), (255, 0)])
@pytest.mark.parametrize("kind", ["RGBA PNG", "LA PNG", "P PNG", "RGBA WEBP"])
def test_ink_on_transparency_stands_out(kind, ink, background):
    mode, format = kind.split()
    image = Image.fromarray(np.array([[[ink] * 3 + [x] for x in (0, 51, 255)]], "uint8"))
    contents = saved(image.convert(mode), format, lossless=True)
    expected = [[[x] * 3 for x in (background, 0.8 * background + 0.2 * ink, ink)]]
    for decode in (decode_pixels, in_graph):
        np.testing.assert_allclose(decode(contents), expected, atol=1)


def test_a_transparent_gif_is_read_from_a_file_and_refused_by_a_saved_model():
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([0, 0, 0, 1, 1, 1])
    contents = saved(image, "GIF", transparency=1)
    assert decode_pixels(contents).tolist() == [[[0] * 3, [255] * 3]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="only if it is opaque"):
        in_graph(contents)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_16_bits_are_scaled_from_those_in_use(bits, format):
    contents = saved(
        Image.fromarray(np.array([[0, 2 ** (bits - 1), 2**bits - 1]], "uint16")), format
    )
    for decode in (decode_pixels, in_graph) if format == "PNG" else (decode_pixels,):
        assert decode(contents).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]


def test_dim_16_bit_colour_is_never_read_as_black():
    dim, bright = (tf.io.encode_png(GRADIENT.astype("uint16") * x).numpy() for x in (1, 256))
    np.testing.assert_array_equal(
        [decode_pixels(bright), in_graph(bright), in_graph(dim)], [GRADIENT] * 3
    )
    with pytest.raises(ValueError, match="16-bit colour"):
        decode_pixels(dim)
