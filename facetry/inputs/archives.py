"""Members of zip and tar archives. No path from an archive is ever opened."""

import bz2
import gzip
import io
import lzma
import mmap
import re
import stat
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from facetry.errors import InputError
from facetry.inputs.content import File, Skipped
from facetry.inputs.paths import clean_path
from facetry.inputs.source import UnreadableError, check_limit, reading, stream_of
from facetry.inputs.tar import BLOCK_BYTES, is_tar, read_header
from facetry.limits import Limits
from facetry.names import is_junk

HELD_BYTES = 2**25  # A larger member goes to a temporary file, so that memory stays flat.
LONGEST_PATH = 4096  # PATH_MAX on Linux.

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
_BUFFER_BYTES = 2**18  # The decompressors are slow to answer small reads.
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_ZIP_HEADER = struct.Struct("<26xHH")  # The lengths of the name and the extra field, which the data follow.
_OFFICE_MEMBERS = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/", b"mimetype")
_LINK = "it is a link or a device. Put the file itself in the archive."
_SPARSE = "it is stored as a sparse file. Make the tar again without sparse files, or send a zip."


def zip_form(file: File) -> str | None:
    """`zip`, or what else this zip file is by its first member: `npz` or `office`."""
    if file.data[:4] not in (b"PK\x03\x04", b"PK\x05\x06"):
        return None
    first = bytes(file.data[30 : 30 + int.from_bytes(file.data[26:28], "little")])
    if file.name.lower().endswith(".zip"):  # Only the name tells a zip of arrays from an .npz.
        return "zip"
    return "npz" if first.endswith(b".npy") else "office" if first.startswith(_OFFICE_MEMBERS) else "zip"


def is_archive(file: File) -> bool:
    return zip_form(file) == "zip" or is_tar(file.data) or bytes(file.data[:3]) in _DECOMPRESSORS


def _spool(stream: IO[bytes], size: int) -> bytes | memoryview:
    """The next `size` bytes, or as many as there are."""
    chunk = stream.read(min(size, HELD_BYTES))
    if len(chunk) < HELD_BYTES:
        return chunk
    with tempfile.TemporaryFile() as spool:
        while chunk:
            size -= spool.write(chunk)
            chunk = stream.read(min(size, HELD_BYTES))
        spool.flush()
        return memoryview(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ))


def open_zip(file: File, limits: Limits) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(stream_of(file.data))
    check_limit(len(archive.infolist()), limits, "max_members")
    check_limit(sum(member.file_size for member in archive.infolist()), limits, "max_unpacked_bytes")
    return archive


def zip_member(file: File, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes | memoryview:
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise UnreadableError("it is encrypted. Zip it again without a password.")
    # zipfile bounds what it inflates at a time for Deflate alone.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableError("its compression method is not Deflate. Zip it again with Deflate, or send a tar.gz.")
    start = member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack_from(file.data, member.header_offset))
    data: bytes | memoryview = memoryview(file.data)[start : start + member.compress_size]
    if member.compress_type == zipfile.ZIP_DEFLATED:
        if member.file_size > HELD_BYTES:
            with archive.open(member) as stream:
                return _spool(stream, member.file_size)
        # Opening a small member through zipfile takes longer than inflating it.
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, member.file_size + 1)
    if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile("its CRC is wrong")
    return data


def _zip_name(member: zipfile.ZipInfo) -> str:
    if not (member.filename.isascii() or member.flag_bits & _UTF8_FLAG):
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 names without the flag that says so.
            return member.filename.encode("cp437").decode()
    return member.filename


def _unzip(file: File, limits: Limits) -> Iterator[File | Skipped]:
    archive = open_zip(file, limits)
    for member in archive.infolist():
        name = clean_path(_zip_name(member))[-LONGEST_PATH:]
        if member.filename.endswith(("/", "\\")) or is_junk(name):
            continue
        try:
            with reading(File(name, b""), "member"):
                if stat.S_ISLNK(member.external_attr >> 16):
                    raise UnreadableError(_LINK)
                data = zip_member(file, archive, member)
        except InputError as error:
            yield Skipped(name, str(error))
        else:
            yield File(name, data)


def _untar(stream: IO[bytes], limits: Limits) -> Iterator[File | Skipped]:
    count = unpacked = 0
    while header := read_header(stream):
        padding = -header.size % BLOCK_BYTES
        count += 1
        unpacked += header.length + header.size + padding
        check_limit(count, limits, "max_members")
        check_limit(unpacked, limits, "max_unpacked_bytes")
        name = clean_path(header.name)[-LONGEST_PATH:]
        data = _spool(stream, header.size)
        if len(data) < header.size:
            raise ValueError(f"it ends inside {name}")
        stream.read(padding)
        if header.form == "folder" or is_junk(name):
            continue
        if header.form == "file":
            yield File(name, data)
        else:
            yield Skipped(name, f"{name}: {_SPARSE if header.form == 'sparse' else _LINK}")
    # A block of zeros may be damage, and not the end. Reading on also lets gzip check its sum.
    if stream.read(HELD_BYTES).strip(b"\0"):
        raise ValueError(f"it breaks off after {count:,} members")


def unpack(file: File, limits: Limits) -> Iterator[File | Skipped]:
    """The members of an archive in its own order, without folders and junk. A compressed file is its only member."""
    with reading(file, "archive"):
        if zip_form(file):
            yield from _unzip(file, limits)
            return
        raw: Any = stream_of(file.data)
        if not is_tar(file.data):
            raw = _DECOMPRESSORS[bytes(file.data[:3])](raw)
        stream = io.BufferedReader(raw, _BUFFER_BYTES)
        if is_tar(stream.peek(BLOCK_BYTES)):
            yield from _untar(stream, limits)
        else:
            data = _spool(stream, limits.max_unpacked_bytes + 1)
            check_limit(len(data), limits, "max_unpacked_bytes")
            yield File(re.sub(r"\.(gz|bz2|xz)$", "", clean_path(file.name)), data)
