"""The headers of a tar, in the ustar, pax and GNU formats.

`tarfile` unpacks small images three to four times more slowly, and other cores cannot share that work. It also takes a
broken header for the archive's end, and reads an extended header whole, whatever size that claims.
"""

import struct
import zlib
from typing import IO, Literal, NamedTuple

from facetry.names import PERCENT

BLOCK_BYTES = 512
LONGEST_EXTENSION = 2**25  # A pax header may hold the file's extended attributes.
MOST_HEADERS = 16  # Of one member: its own, a long name, a long link and pax's.

_FIELDS = struct.Struct("100s24x12s12x8sc100x6s82x155s12x")  # name, size, checksum, type, magic and prefix
_END = bytes(BLOCK_BYTES)
_ADLER_MODULUS = 65521
_FILES = b"07\0"
_FOLDER = b"5"
_LINKS_AND_DEVICES = b"12346"
_SPARSE = b"S"
_LONG_NAME = b"L"
_PAX = b"xX"
_EXTENSIONS = b"LKxXg"  # They say more of the next member, or of them all.


class TarHeader(NamedTuple):
    name: str
    form: Literal["file", "folder", "sparse", "other"]
    size: int
    """Of the data that follow it, which zeros pad to a whole block."""
    length: int
    """Its own bytes, with those of its extensions."""


def is_tar(head: bytes | memoryview) -> bool:
    return head[257:265] in (b"ustar\x0000", b"ustar  \0")


def read_header(stream: IO[bytes]) -> TarHeader | None:
    """None at the block that ends the archive. Raises ValueError for any other that is no header."""
    extended: dict[bytes, bytes] = {}
    length = 0
    for _ in range(MOST_HEADERS):
        if (block := stream.read(BLOCK_BYTES)) == _END:
            return None
        name, size, flag = _parse(block)
        length += BLOCK_BYTES
        if flag not in _EXTENSIONS:
            break
        if size > LONGEST_EXTENSION:
            raise ValueError("a header is too long")
        body = stream.read(size + -size % BLOCK_BYTES)
        length += len(body)
        if flag == _LONG_NAME:
            extended[b"path"] = body.partition(b"\0")[0]
        elif flag in _PAX:
            extended |= _pax_records(body[:size])
    else:
        raise ValueError("a member has too many headers")
    is_sparse = flag == _SPARSE
    if extended:
        name = extended.get(b"GNU.sparse.name") or extended.get(b"path") or name
        size = _unsigned(extended.get(b"size") or b"%d" % size, 10)
        is_sparse |= any(key.startswith(b"GNU.sparse.") for key in extended)
    if flag == _SPARSE and block[482]:  # The list of its holes goes on in further blocks.
        length += BLOCK_BYTES
        while stream.read(BLOCK_BYTES)[504]:
            length += BLOCK_BYTES
    text = name.decode(errors=PERCENT)
    if flag == _FOLDER or (flag == b"\0" and name.endswith(b"/")):
        return TarHeader(text, "folder", 0, length)
    form: Literal["file", "sparse", "other"] = "sparse" if is_sparse else "file" if flag in _FILES else "other"
    return TarHeader(text, form, 0 if flag in _LINKS_AND_DEVICES else size, length)


def _parse(block: bytes) -> tuple[bytes, int, bytes]:
    """A header's name, size and type."""
    if len(block) < BLOCK_BYTES:
        raise ValueError("it breaks off before its end")
    name, size, checksum, flag, magic, prefix = _FIELDS.unpack(block)
    # The checksum is the sum of the bytes, with its own field as spaces. Adler-32's low half is one plus such a sum.
    total = (zlib.adler32(block) & 0xFFFF) - 1 - sum(checksum) + len(checksum) * ord(" ")
    if (total - _unsigned(checksum, 8)) % _ADLER_MODULUS:
        raise ValueError("it breaks off at a header whose checksum is wrong")
    name = name.partition(b"\0")[0]
    if prefix[0] and magic == b"ustar\0":  # GNU keeps other things there.
        name = prefix.partition(b"\0")[0] + b"/" + name
    # From 8 GiB on, GNU writes a size in binary.
    return name, int.from_bytes(size[1:]) if size[0] == 0x80 else _unsigned(size, 8), flag


def _unsigned(field: bytes, base: int) -> int:
    digits = field.partition(b"\0")[0].strip() or b"0"
    if not digits.isdigit():
        raise ValueError("it breaks off at a header that lacks a number")
    return int(digits, base)


def _pax_records(body: bytes) -> dict[bytes, bytes]:
    """Each is `LENGTH KEY=VALUE` and a line end. The length counts them all."""
    records = {}
    start = 0
    while start < len(body) and body[start]:
        space = body.index(b" ", start)
        stop = start + _unsigned(body[start:space], 10)
        if not space < stop <= len(body):
            raise ValueError("a pax record has a wrong length")
        key, _, value = body[space + 1 : stop - 1].partition(b"=")
        records[key] = value
        start = stop
    return records
