"""JPEG through libjpeg-turbo alone, which gives Pillow's pixels in a fraction of its time."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import simplejpeg

from facetry.inputs.content import Pixels, Size
from facetry.inputs.pixels import shrink_factor

SMALL_JPEG_BYTES = 2**16  # Up to here, Pillow's header parser takes a good share of the time.

_EXIF_SEGMENT = re.compile(b"\xff\xe1")  # XMP has the same marker. Compressed data never holds these bytes.
_NEXT_JPEG = re.compile(rb"\xff\xd9[\0\r\n]*(?=\xff\xd8\xff)")  # The end of one, and the start of another.
_MPF_SEGMENT = re.compile(rb"\xff\xe2..MPF\0", re.DOTALL)
_CHANNELS = {"Gray": 1, "YCbCr": 3}


class JpegHeader(NamedTuple):
    size: Size
    """As it is stored."""
    channels: int


def read_jpeg_header(data: bytes | memoryview) -> JpegHeader | None:
    """None for CMYK and for flaws, which are left to Pillow: it can tell them from damage."""
    try:
        height, width, colors, _ = simplejpeg.decode_jpeg_header(data)
        return JpegHeader((width, height), _CHANNELS[colors])
    except (ValueError, KeyError):
        return None


def is_small_and_bare(data: bytes | memoryview) -> bool:
    """Whether it is quickly seen to have no metadata, and so no orientation."""
    return len(data) <= SMALL_JPEG_BYTES and not _EXIF_SEGMENT.search(data)


def decode_jpeg(data: bytes | memoryview, header: JpegHeader, at_least: Size | None) -> Pixels | None:
    """Shrunk by 2, 4 or 8, if `at_least` leaves room. None for a flaw."""
    width, height = header.size
    shrink = 2 ** int(math.log2(shrink_factor(header.size, at_least)))
    colors = "GRAY" if header.channels == 1 else "RGB"
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(
            data, colors, min_width=-(-width // shrink), min_height=-(-height // shrink), min_factor=shrink
        )
    except (ValueError, KeyError):
        return None
    return pixels


def count_mjpeg_frames(data: bytes | memoryview) -> int:
    """1 for a photo. Its preview, depth map or gain map is of another size, or is announced by an MPF segment."""
    second = _NEXT_JPEG.search(data)
    if second is None or _MPF_SEGMENT.search(data):
        return 1
    with suppress(ValueError, KeyError):
        if simplejpeg.decode_jpeg_header(data[second.end() :]) == simplejpeg.decode_jpeg_header(data):
            return 1 + len(_NEXT_JPEG.findall(data))
    return 1
