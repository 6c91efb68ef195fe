"""TIFF through tifffile, which knows the axes of ImageJ and OME stacks and keeps every depth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPageSeries

from facetry.inputs.axes import arranged, as_picture, default_axes
from facetry.inputs.content import File, Picture, Pixels, Reading, Size, Stack, Table
from facetry.inputs.images import read_image
from facetry.inputs.options import ReadOptions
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

_CUT_SHORT = "this TIFF stack is cut short. Copy or save it again."


class _PageSeries:
    """Pages of one shape, as frames: channel axes go last, and all others (time, depth, position) count frames."""

    def __init__(self, series: TiffPageSeries, file: File, limits: Limits) -> None:
        self.series = series
        self.file = file
        self.page = series.keyframe
        self.dtype = series.dtype.newbyteorder(self.page.parent.byteorder)
        if self.page.compression == COMPRESSION.PNG:  # No standard has it, and its decoder leaks on damaged data.
            raise UnreadableError("it is a TIFF of PNG tiles. Save it with Deflate or LZW.")
        planes, self.depth, height, width, samples = self.page.shaped
        self.size = (width, height)
        self.page_count = series.size // self.page.size
        outer = next(end for end in range(series.ndim + 1) if math.prod(series.shape[:end]) == self.page_count)
        self.outer_shape = series.shape[:outer]
        self.channel_axes = [axis for axis, letter in enumerate(series.axes[:outer]) if letter in "CS"]
        self.pages_per_frame = math.prod(series.shape[axis] for axis in self.channel_axes)
        # tifffile writes any array (4, h, w) as planes of RGBA, and its last plane is data.
        may_blend = planes * samples in (2, 4) and not (planes > 1 and self.page.is_shaped)
        # An extra sample of no stated meaning is 0, and so is no alpha.
        self.alpha = self.page.extrasamples[-1] if may_blend and self.page.extrasamples else None
        self.channels = self.pages_per_frame * (planes * samples - bool(self.alpha))
        self.count = self.page_count // self.pages_per_frame * self.depth
        check_limit(width * height * max(1, self.channels * self.depth // 4), limits, "max_pixels")
        check_limit(self.count, limits, "max_frames")

    def frames(self, start: int, shrink: int) -> Iterator[Pixels]:
        pages = np.arange(self.page_count).reshape(self.outer_shape)
        pages = np.moveaxis(pages, self.channel_axes, range(-len(self.channel_axes), 0))
        first, skipped = divmod(start, self.depth)
        for indices in pages.reshape(-1, self.pages_per_frame)[first:].tolist():
            stored = [np.moveaxis(self._stored(index).reshape(self.page.shaped), 0, -1) for index in indices]
            for depth in range(skipped, self.depth):
                stop_if_interrupted()
                yield in_bands(partial(self._pixels, [page[depth] for page in stored]), self.size, shrink)
            skipped = 0

    def _stored(self, index: int) -> NDArray[Any]:
        # ImageJ lists only the first page of a large stack, and lays the others behind it.
        if (offset := self.series.dataoffset) is not None:
            return np.frombuffer(self.file.data, self.dtype, self.page.size, offset + index * self.page.nbytes)
        if (page := self.series[index]) is None:
            raise UnreadableError("some of its planes lie in other files. Export the stack as one TIFF.")
        return page.asarray(maxworkers=1)

    def _intensities(self, stored: NDArray[Any]) -> NDArray[Any]:
        """With white at the top of the type's range, though the file has 12 bits, or has white at 0."""
        bits = self.page.bitspersample
        if stored.dtype.kind == "u" and isinstance(bits, int) and bits < 8 * stored.itemsize:
            stored = np.rint(stored * (np.iinfo(stored.dtype).max / (2**bits - 1))).astype(stored.dtype)
        return ~stored if self._is_inverted else stored

    @property
    def _is_inverted(self) -> bool:
        return self.page.photometric == PHOTOMETRIC.MINISWHITE and self.dtype.kind in "bu"

    def array(self, limits: Limits) -> NDArray[Any]:
        """All pages in the shape that the file gives them: a view of the file, unless they must be decoded."""
        if (offset := self.series.dataoffset) is not None and not self._is_inverted:
            return np.frombuffer(self.file.data, self.dtype, self.series.size, offset).reshape(self.series.shape)
        check_limit(self.series.nbytes, limits, "max_unpacked_bytes")
        pages = [self._intensities(self._stored(index)) for index in range(self.page_count)]
        return np.stack(pages).reshape(self.series.shape)

    def _pixels(self, pages: list[NDArray[Any]], rows: slice) -> Pixels:
        """These rows of a frame, whose `pages` are each (height, width, samples, planes)."""
        stored = (page[rows].reshape(-1, self.size[0], math.prod(page.shape[2:])) for page in pages)
        bands = [self._intensities(band) for band in stored]
        if self.alpha and self._is_inverted:
            for band in bands:
                band[..., -1] = ~band[..., -1]  # Alpha is not stored inverted.
        bands = [as_pixels(band) for band in bands]
        if self.alpha:
            bands = [on_white(band, premultiplied=self.alpha == EXTRASAMPLE.ASSOCALPHA) for band in bands]
        return np.concatenate(bands, axis=-1)


def _open(file: File) -> TiffFile:
    # An OME header may name other files, which must never be looked for on this machine.
    return TiffFile(stream_of(file.data), _multifile=False)


def _all_series(tiff: TiffFile, file: File, limits: Limits) -> list[_PageSeries]:
    full_size = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    return [_PageSeries(series, file, limits) for series in full_size]


@dataclass(kw_only=True)
class Tiff(Picture):
    file: File
    limits: Limits
    frame_bytes: int
    """Of the pages of its largest frame."""

    @property
    def decoding_bytes(self) -> int:
        return 2 * self.frame_bytes

    def frames(self, at_least: Size | None = None, start: int = 0) -> Iterator[Pixels]:
        is_large = not self.is_clip and math.prod(self.size) > LARGE_PIXELS
        shrink = shrink_factor(self.size, at_least) if is_large else 1
        size = -(-self.size[0] // shrink), -(-self.size[1] // shrink)
        with reading(self.file, "TIFF image"), _open(self.file) as tiff:
            for series in _all_series(tiff, self.file, self.limits):
                for pixels in series.frames(start, shrink):
                    yield conformed(upright(pixels, self.orientation), size, self.channels)
                start = max(0, start - series.count)


def _holds_intensities(page: Any) -> bool:
    """Whether the samples are the image, with no palette, ink or colour space between them."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression == COMPRESSION.JPEG)
    is_direct = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
    return is_direct and (page.bitspersample == 1 or page.bitspersample >= 8)


def _is_camera_raw(tiff: TiffFile, file: File) -> bool:
    """DNG, Canon's CR2, or a sensor's mosaic, which Nikon and Sony keep below a page that is only a thumbnail."""
    first = tiff.pages.first
    pages = (first, *(first.pages or ()))
    return (
        first.is_dng or file.data[8:10] == b"CR" or any(page.keyframe.photometric == PHOTOMETRIC.CFA for page in pages)
    )


def _is_truncated(data: bytes | memoryview) -> bool:
    """Whether the chain of IFDs leaves the file, which tifffile ignores. Raises for a loop, which could hang it."""
    order: Literal["little", "big"] = "little" if data[:2] == b"II" else "big"
    link, link_bytes, count_bytes, tag_bytes = (8, 8, 8, 20) if b"+" in bytes(data[2:4]) else (4, 4, 2, 12)  # BigTIFF
    seen = set()
    while page := int.from_bytes(data[link : link + link_bytes], order):
        if page in seen:
            raise ValueError("its pages form a loop")
        seen.add(page)
        link = page + count_bytes + tag_bytes * int.from_bytes(data[page : page + count_bytes], order)
    return link > len(data)


def _with_axes(series: list[_PageSeries], axes: str, limits: Limits) -> Picture | Stack | Table:
    if len({one.series.shape for one in series}) > 1:
        raise UnreadableError("its pages differ in shape, so it is no array. Send it without axes.")
    check_limit(sum(one.series.nbytes for one in series[1:]), limits, "max_unpacked_bytes")
    arrays = [one.array(limits) for one in series]
    content = arranged(np.stack(arrays) if len(arrays) > 1 else arrays[0], axes, limits)
    if isinstance(content, Stack) and "n" not in axes:  # One image keeps its file's name, and its folder's label.
        content = as_picture(content.images, limits)
    content.reading = Reading(form="tiff", axes=axes)
    return content


def _check_unnamed_axes(series: TiffPageSeries) -> None:
    """tifffile cuts any array into pages along its last two axes, whatever they are, and marks the others Q."""
    if series.axes == "QYX":
        default_axes(series.shape)
    elif "Q" in series.axes and len(series.axes.rstrip("S")) > len("QYX"):
        raise UnreadableError(
            f"it does not name the axes of its shape {series.shape}. Send axes, such as tcyx, nyxc or yxcn, "
            "or save it as an ImageJ or OME TIFF."
        )


def _axes_read(series: TiffPageSeries) -> str:
    """tifffile's letters in ours."""
    return "".join({"Y": "y", "X": "x", "C": "c", "S": "c"}.get(letter, "t") for letter in series.axes)


def read_tiff(file: File, limits: Limits, options: ReadOptions) -> Picture | Stack | Table:
    axes = None if options.is_format_1 else options.axes
    is_truncated = _is_truncated(file.data)
    with _open(file) as tiff:
        first = tiff.pages.first
        if _is_camera_raw(tiff, file):
            raise UnreadableError("it is a camera's raw file. Develop it to TIFF or JPEG.")
        if is_truncated and not tiff.is_imagej:
            raise UnreadableError(_CUT_SHORT)
        is_scientific = tiff.is_imagej or tiff.is_ome  # Their palettes are only for display.
        if not is_scientific and not all(_holds_intensities(series.keyframe) for series in tiff.series):
            if axes:
                raise UnreadableError("its values are inks or a palette, so it is no array. Send it without axes.")
            return read_image(file, "TIFF", limits)
        series = _all_series(tiff, file, limits)
        count = sum(one.count for one in series)
        channels = max(one.channels for one in series)
        check_limit(count, limits, "max_frames")
        check_limit(sum(one.count * math.prod(one.size) for one in series), limits, "max_clip_pixels")
        if any(one.channels not in (1, channels) for one in series):
            raise UnreadableError("its pages differ in their number of channels. Save each series as its own file.")
        if any(one.series.dtype.kind == "c" for one in series):
            raise UnreadableError("it holds complex numbers. Save their magnitude, or their two parts as channels.")
        if count * channels < (tiff.imagej_metadata or {}).get("images", 0):
            raise UnreadableError(_CUT_SHORT)
        if axes:
            return _with_axes(series, axes, limits)
        if not options.is_format_1:
            _check_unnamed_axes(series[0].series)
        orientation = first.tags.valueof("Orientation")
        orientation = int(orientation) if orientation in TURNS else 1
        return Tiff(
            size=turned(series[0].size, orientation),
            channels=channels,
            is_clip=count > 1,
            count=count,
            is_stack=is_scientific or count > 1 or channels not in (1, 3) or first.bitspersample > 8,
            orientation=orientation,
            reading=Reading(form="tiff", axes="t" * (len(series) > 1) + _axes_read(series[0].series)),
            file=file,
            limits=limits,
            frame_bytes=max(one.pages_per_frame * one.page.nbytes for one in series),
        )
