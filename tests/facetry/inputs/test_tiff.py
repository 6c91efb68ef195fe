import io
import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from facetry.errors import InputError


def tiff(array, **options):
    tifffile.imwrite(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


def counts(*shape, dtype="u2"):
    return (400 + np.arange(np.prod(shape))).reshape(shape).astype(dtype)


@pytest.mark.parametrize("options", [{"imagej": True}, {}, {"bigtiff": True, "byteorder": ">"}])
def test_pages_that_form_a_loop(load, options):
    tifffile.imwrite(buffer := io.BytesIO(), np.zeros((150, 8, 8), "u1"), **options)
    assert (stack := load(buffer.getvalue())).count * stack.channels == 150
    with tifffile.TiffFile(io.BytesIO(buffer.getvalue())) as tiff:
        buffer.seek(tiff.pages.next_page_offset)
        buffer.write(struct.pack(tiff.tiff.offsetformat, tiff.pages.first.offset))
    with pytest.raises(InputError, match="form a loop"):
        load(buffer.getvalue())


def test_png_compression_is_refused(load):
    tifffile.imwrite(buffer := io.BytesIO(), np.zeros((8, 8), "u1"), compression="png")
    with pytest.raises(InputError, match="Deflate or LZW"):
        load(buffer.getvalue())


def test_imagej_stack_with_one_page_entry(load):
    stack = counts(5, 8, 8)
    data = tiff(stack, imagej=True, truncate=True, metadata={"axes": "TYX"})
    assert len(tifffile.TiffFile(io.BytesIO(data)).pages) == 1
    clip = load(data)
    assert (clip.count, clip.is_clip, clip.is_stack) == (5, True, True)
    assert_array_equal(list(clip.frames()), stack[..., None])


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"ome": True, "compression": "zlib"}])
def test_time_and_channel_axes(load, options):
    stack = counts(5, 2, 8, 8)
    clip = load(tiff(stack, metadata={"axes": "TCYX"}, **options))
    assert (clip.count, clip.channels) == (5, 2)
    assert_array_equal(list(clip.frames(start=3)), stack[3:].transpose(0, 2, 3, 1))


def test_channels_before_time_and_depth(load):
    stack = counts(2, 3, 5, 6, 7)
    clip = load(tiff(stack, ome=True, metadata={"axes": "CTZYX"}))
    assert_array_equal(list(clip.frames()), stack.transpose(1, 2, 3, 4, 0).reshape(15, 6, 7, 2))


@pytest.mark.parametrize("dtype", ["u2", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
def test_counts_are_never_stretched(load, dtype, byteorder):
    stack = np.array([400, 480, 600], dtype)[:, None, None].repeat(5, 1).repeat(6, 2)
    clip = load(tiff(stack, photometric="minisblack", byteorder=byteorder, metadata=None))
    assert [frame[0, 0, 0] for frame in clip.frames()] == [400, 480, 600]


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_hyperspectral_page_is_one_image(load, planar):
    cube = counts(6, 8, 7)
    stored = cube if planar == "contig" else cube.transpose(2, 0, 1)
    picture = load(tiff(stored, photometric="minisblack", planarconfig=planar))
    assert (picture.size, picture.channels, picture.is_clip) == ((8, 6), 7, False)
    assert_array_equal(next(picture.frames()), cube)


def test_pages_written_one_by_one_without_their_thumbnail(load):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(np.full((6, 8), 1, "u1"))
        writer.write(np.full((3, 4), 9, "u1"), subfiletype=1)
        writer.write(np.full((6, 8), 2, "u1"))
        writer.write(np.full((12, 16), 3, "u1"))
    assert_array_equal(list(load(buffer.getvalue()).frames(start=1)), [np.full((6, 8, 1), level) for level in (2, 3)])


@pytest.mark.parametrize(("dtype", "white"), [("?", 255), ("u1", 255), ("u2", 65535)])
def test_zero_as_white(load, dtype, white):
    assert next(load(tiff(np.zeros((2, 2), dtype), photometric="miniswhite")).frames()).min() == white


def test_an_imagej_colour_table_is_only_for_display(load):
    values = np.arange(6, dtype="u1").reshape(2, 3)
    table = np.random.default_rng(0).integers(256, size=(3, 256), dtype="u1")
    assert_array_equal(next(load(tiff(values, imagej=True, colormap=table)).frames())[..., 0], values)


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {}])
@pytest.mark.parametrize("described", [True, False])
def test_a_cut_stack_is_never_a_shorter_one(load, options, described):
    data = tiff(counts(9, 16, 16), metadata={"axes": "TYX"} if described or options else None, **options)
    with pytest.raises(InputError, match="cut short"):
        list(load(data[: len(data) // 2]).frames())


def test_a_fourth_plane_of_an_array_is_not_transparency(load):
    stack = counts(4, 6, 8)
    assert_array_equal(next(load(tiff(stack, photometric="rgb", planarconfig="separate")).frames()).T, stack.mT)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_the_largest_value_of_any_depth_is_white(load, bits, photometric):
    data = tiff(np.array([[0, 2**bits - 1]] * 4, "u2"), bitspersample=bits, photometric=photometric)
    for axes in (None, "yx"):
        row = next(load(data, axes=axes).frames())[0, :, 0].tolist()
        assert row == ([0, 65535] if photometric == "minisblack" else [65535, 0])


@pytest.mark.parametrize("shape", [(6, 8, 10), (8, 8, 20), (3, 8, 8), (5, 2, 8, 8)])
def test_an_array_that_does_not_name_its_axes_asks_for_them(load, shape):
    with pytest.raises(InputError, match="Send axes"):
        load(tiff(counts(*shape), photometric="minisblack"))


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"byteorder": ">"}, {"metadata": None}])
def test_axes(load, options):
    cube = counts(6, 8, 10)
    data = tiff(cube, **options)
    assert_array_equal(load(data, axes="yxn").images[..., 0], cube.transpose(2, 0, 1))
    assert_array_equal(list(load(data, axes="yxc").frames()), [cube])
    assert_array_equal(list(load(data, axes="tyx").frames()), cube[..., None])
    with pytest.raises(InputError, match="does not fit"):
        load(data, axes="yx")


def test_white_at_zero_leaves_alpha_as_it_is(load):
    stored = np.uint8([[[55, 255], [55, 0]]])
    data = tiff(stored, photometric="miniswhite", extrasamples=["unassalpha"], planarconfig="contig")
    assert next(load(data).frames()).ravel().tolist() == [200, 255]


@pytest.mark.parametrize("dtype", ["u4", "i8", "f8"])
def test_a_compressed_matrix_has_the_values_of_a_plain_one(load, dtype):
    matrix = counts(5, 6, dtype=dtype) + 2**30
    for compression in (None, "zlib"):
        assert_array_equal(load(tiff(matrix, compression=compression), axes="nd").values, matrix)


def test_a_raw_file_is_not_read_as_its_thumbnail(load):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(np.zeros((12, 16, 3), "u1"), subfiletype=1, subifds=1, metadata=None)
        writer.write(counts(48, 64), photometric="cfa", metadata=None)
    with pytest.raises(InputError, match="raw file"):
        load(buffer.getvalue())
