"""Photos and animations: Pillow reads their headers, and decodes all but what it would decode slowly or to 8 bits."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from facetry.inputs.content import File, Picture, Pixels, Size
from facetry.inputs.jpeg import JpegHeader, count_mjpeg_frames, decode_jpeg, is_small_and_bare, read_jpeg_header
from facetry.inputs.pixels import (
    LARGE_PIXELS,
    TURNS,
    as_pixels,
    conformed,
    in_bands,
    on_white,
    shrink_factor,
    turned,
    upright,
)
from facetry.inputs.source import UnreadableError, check_limit, reading, stream_of
from facetry.interruption import stop_if_interrupted
from facetry.limits import Limits

HAS_HEIC = find_spec("pillow_heif") is not None

AVIF_HEADER_BYTES = 2**16  # Properties come before the coded data, and only a colour profile among them is long.
# The box av1C: its version, a byte for profile and level, then the flags high_bitdepth (0x40) and twelve_bit (0x20).
_DEEP_AV1 = re.compile(rb"av1C\x81.(?:[\x40-\x5f\xc0-\xdf]|(?P<twelve>[\x60-\x7f\xe0-\xff]))", re.DOTALL)
_DEMUXERS = {"GIF": "gif", "PNG": "apng", "AVIF": "mov"}
_PNG_DEPTH_AT = 24  # In IHDR. The colour type follows.
_PNG_GREY_ALPHA = 4
_GREY_MODES = frozenset({"1", "L", "LA", "La", "I", "F", "I;16", "I;16L", "I;16B", "I;16N"})
_OPENERS = {
    "AVIF": "PIL.AvifImagePlugin.AvifImageFile",
    "BMP": "PIL.BmpImagePlugin.BmpImageFile",
    "GIF": "PIL.GifImagePlugin.GifImageFile",
    "HEIF": "pillow_heif.HeifImageFile",
    "JPEG": "PIL.JpegImagePlugin.JpegImageFile",
    "PNG": "PIL.PngImagePlugin.PngImageFile",
    "PPM": "PIL.PpmImagePlugin.PpmImageFile",
    "TIFF": "PIL.TiffImagePlugin.TiffImageFile",
    "WEBP": "PIL.WebPImagePlugin.WebPImageFile",
}
# Measured for each pixel, with the frame at full size: twice as much at 16 bits, or with frames before it.
_DECODING_BYTES = {"AVIF": 12, "HEIF": 12}
_USUAL_DECODING_BYTES = 8
_ANIMATED_FORMATS = frozenset({"GIF", "PNG", "WEBP", "AVIF", "TIFF"})  # Further pictures in JPEG or HEIC are extras.


def _open(file: File, form: str) -> ImageFile.ImageFile:
    if form == "HEIF" and not HAS_HEIC:
        raise UnreadableError("HEIC needs an optional extra. Install facetry[heic], or send the photo as JPEG.")
    # Not `Image.open`, whose limit on pixels belongs to the whole process. `max_pixels` takes its place.
    module, _, opener = _OPENERS[form].rpartition(".")
    image: ImageFile.ImageFile = getattr(import_module(module), opener)(stream_of(file.data))
    return image


def _orientation(image: Image.Image) -> int:
    # The base method, since PNG's own decodes the whole image to look for EXIF behind it.
    with suppress(SyntaxError, ValueError, OSError):  # Viewers show a photo with broken EXIF as it is stored.
        if (orientation := Image.Image.getexif(image).get(ExifTags.Base.Orientation)) in TURNS:
            return int(orientation)
    return 1


def _is_grey(image: ImageFile.ImageFile) -> bool:
    if image.mode == "P" and image.format == "PNG" and image.palette:
        colors = image.palette.palette
        return colors[0::3] == colors[1::3] == colors[2::3]
    # Pillow opens a PNG of 16-bit grey and alpha as RGBA.
    return image.mode in _GREY_MODES or any(tile.args == "LA;16B" for tile in image.tile)


def _decode(image: ImageFile.ImageFile, channels: int, shrink: int) -> Pixels:
    image.load()  # A GIF's frame may gain transparency only now.
    has_alpha = image.has_transparency_data
    mode = ("L" if channels == 1 else "RGB") + "A" * has_alpha

    def convert(rows: slice) -> Pixels:
        band = image.crop((0, rows.start, image.width, rows.stop))
        if image.mode == "I" and image.format == "PPM":
            return np.asarray(band).astype(np.uint16)
        if image.mode[0] in "IF":
            return as_pixels(np.asarray(band))
        pixels = np.asarray(band if image.mode == mode else band.convert(mode))
        return on_white(pixels) if has_alpha else pixels

    return in_bands(lambda rows: np.atleast_3d(convert(rows)), image.size, shrink)


class _Decoded(NamedTuple):
    """A decoder's own output (height, width[, channels]), perhaps with alpha. White is `maximum`, or its type's."""

    values: Pixels
    maximum: int | None = None

    def pixels(self, channels: int, shrink: int) -> Pixels:
        values = np.atleast_3d(self.values)
        if values.dtype == np.uint8 and values.shape[2] == channels and shrink == 1 and not self.maximum:
            return values

        def convert(rows: slice) -> Pixels:
            band = values[rows]
            if self.maximum:
                stretch = np.iinfo(band.dtype).max / self.maximum
                band = np.rint(np.minimum(band, self.maximum) * stretch).astype(band.dtype)
            band = as_pixels(band)
            return (on_white(band) if band.shape[2] in (2, 4) else band)[..., :channels]

        return in_bands(convert, (values.shape[1], values.shape[0]), shrink)


def _decode_deep_or_large(file: File, image: ImageFile.ImageFile) -> _Decoded | None:
    """AVIF and HEIC of 10 or 12 bits, which Pillow cuts to 8. Also large ones and WebP, of which it makes copies."""
    is_large = image.width * image.height > LARGE_PIXELS
    if image.format == "HEIF" and ((bits := image.info["bit_depth"]) > 8 or is_large):
        import pillow_heif

        values = np.asarray(pillow_heif.open_heif(stream_of(file.data), convert_hdr_to_8bit=False, hdr_to_16bit=False))
    elif image.format == "AVIF" and ((found := _DEEP_AV1.search(file.data, 0, AVIF_HEADER_BYTES)) or is_large):
        values = imagecodecs.avif_decode(bytes(file.data), index=0, numthreads=1)
        bits = 12 if found and found["twelve"] else 10
    elif image.format == "WEBP" and is_large:
        return _Decoded(imagecodecs.webp_decode(bytes(file.data), index=0))
    else:
        return None
    if values.dtype == np.uint16:
        return _Decoded(values, 2**bits - 1)
    return _Decoded(values) if is_large else None  # Its gain map alone may be deep.


def _decode_png(file: File) -> _Decoded | None:
    """None where Pillow must lay out 8-bit transparency. `imagecodecs.png_decode` leaks on every damaged file."""
    data = bytes(file.data)
    bits, color_type = data[_PNG_DEPTH_AT : _PNG_DEPTH_AT + 2]
    if bits == 16:
        import av  # Slow to import, and seldom needed.

        (frame,) = av.CodecContext.create("png", "r").decode(av.Packet(data))
        plane = frame.planes[0]
        rows = np.frombuffer(memoryview(plane), ">u2").reshape(-1, plane.line_size // 2)[: frame.height]
        return _Decoded(rows[:, : frame.width * len(frame.format.components)].reshape(frame.height, frame.width, -1))
    if color_type == _PNG_GREY_ALPHA or b"tRNS" in data[: data.find(b"IDAT")]:
        return None
    return _Decoded(imagecodecs.spng_decode(data))


def _decode_pnm(file: File, image: ImageFile.ImageFile, channels: int) -> _Decoded:
    """Binary PNM with a maximum of its own, which Pillow decodes in Python, and colour to 8 bits."""
    tile: Any = image.tile[0]
    maximum = tile.args[-1]
    stored = ">u2" if maximum > 255 else "u1"
    values = np.frombuffer(file.data, stored, image.height * image.width * channels, tile.offset)
    return _Decoded(values.reshape(image.height, image.width, channels), maximum)


@dataclass(kw_only=True)
class Photo(Picture):
    file: File
    form: str
    limits: Limits
    jpeg_header: JpegHeader | None = None
    """Of a JPEG that needs no Pillow to be decoded."""

    @property
    def decoding_bytes(self) -> int:
        is_doubled = self.is_clip or (self.form == "PNG" and self.file.data[_PNG_DEPTH_AT] == 16)
        return math.prod(self.size) * _DECODING_BYTES.get(self.form, _USUAL_DECODING_BYTES) * (1 + is_doubled)

    def frames(self, at_least: Size | None = None, start: int = 0) -> Iterator[Pixels]:
        with reading(self.file, f"{self.form} image"):
            if self.is_clip:
                yield from self._animation(start)
            elif start == 0 and self.form == "JPEG":
                yield self._jpeg(at_least and turned(at_least, self.orientation))
            elif start == 0:
                shrink = shrink_factor(self.size, at_least) if math.prod(self.size) > LARGE_PIXELS else 1
                pixels = self._still(shrink)
                if pixels.shape[1::-1] != tuple(-(-side // shrink) for side in self.size):
                    raise ValueError("its size is not the one that its header gives")
                yield pixels

    def _jpeg(self, stored_at_least: Size | None) -> Pixels:
        if self.jpeg_header and (pixels := decode_jpeg(self.file.data, self.jpeg_header, stored_at_least)) is not None:
            return upright(pixels, self.orientation)
        image = _open(self.file, self.form)
        image.draft(None, stored_at_least)
        return self._by_pillow(image)

    def _still(self, shrink: int) -> Pixels:
        if (decoded := _decode_png(self.file) if self.form == "PNG" else None) is None:
            image = _open(self.file, self.form)
            is_pnm = image.tile and image.tile[0].codec_name == "ppm"
            decoded = (
                _decode_pnm(self.file, image, self.channels) if is_pnm else _decode_deep_or_large(self.file, image)
            )
            if decoded is None:
                return self._by_pillow(image, shrink)
        return upright(decoded.pixels(self.channels, shrink), self.orientation)

    def _animation(self, start: int) -> Iterator[Pixels]:
        image = _open(self.file, self.form)
        for index in range(start, self.count):
            stop_if_interrupted()
            image.seek(index)
            check_limit(image.width * image.height, self.limits, "max_pixels")
            check_limit(image.width * image.height * self.count, self.limits, "max_clip_pixels")
            yield conformed(self._by_pillow(image), self.size, self.channels)

    def _by_pillow(self, image: ImageFile.ImageFile, shrink: int = 1) -> Pixels:
        pixels = _decode(image, self.channels, shrink)
        return pixels if self.form == "TIFF" else upright(pixels, self.orientation)  # Pillow turns a TIFF itself.


def _frame_rate(file: File, form: str) -> float | None:
    """The mean over an animation's frames. Pillow tells a frame's duration only by decoding up to it."""
    if form in _DEMUXERS:
        from facetry.inputs.video import mean_frame_rate  # PyAV is slow to import.

        return mean_frame_rate(file, _DEMUXERS[form])
    return _webp_frame_rate(file) if form == "WEBP" else None


def _webp_frame_rate(file: File) -> float | None:
    """From its RIFF chunks, which FFmpeg does not read."""
    milliseconds = []
    at = len(b"RIFF....WEBP")
    while at < len(file.data):
        if file.data[at : at + 4] == b"ANMF":
            milliseconds.append(int.from_bytes(file.data[at + 20 : at + 23], "little"))
        size = int.from_bytes(file.data[at + 4 : at + 8], "little")
        at += 8 + size + size % 2
    return 1000 * len(milliseconds) / sum(milliseconds) if any(milliseconds) else None


def read_image(file: File, form: str, limits: Limits, is_format_1: bool = False) -> Picture:
    """`form` is Pillow's name for the format, so that no other of its decoders ever sees the file.

    Format 1 catalogued raw MJPEG as a photo of its first frame.
    """
    if form == "JPEG" and not is_format_1 and (count := count_mjpeg_frames(file.data)) > 1:
        from facetry.inputs.video import read_video

        check_limit(count, limits, "max_frames")
        return replace(read_video(file, "mjpeg", limits), count=count, fps=None)  # FFmpeg would make up a rate.
    header = read_jpeg_header(file.data) if form == "JPEG" else None
    if header and is_small_and_bare(file.data):
        check_limit(math.prod(header.size), limits, "max_pixels")
        return Photo(
            size=header.size, channels=header.channels, file=file, form=form, limits=limits, jpeg_header=header
        )
    image = _open(file, form)
    check_limit(image.width * image.height, limits, "max_pixels")
    count = getattr(image, "n_frames", 1) if form in _ANIMATED_FORMATS else 1
    check_limit(count, limits, "max_frames")
    orientation = _orientation(image)
    # Later frames of these may bring colours of their own.
    is_grey = _is_grey(image) and (count == 1 or form not in ("GIF", "TIFF"))
    return Photo(
        size=image.size if form == "TIFF" else turned(image.size, orientation),
        channels=1 if is_grey else 3,
        is_clip=count > 1,
        count=count,
        fps=_frame_rate(file, form) if count > 1 else None,
        orientation=orientation,
        file=file,
        form=form,
        limits=limits,
        jpeg_header=header,
    )
