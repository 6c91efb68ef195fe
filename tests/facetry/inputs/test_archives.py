import gzip
import io
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetry.errors import InputError, LimitError
from facetry.inputs import File, Skipped, archives, is_archive, unpack
from facetry.inputs.tar import read_header
from facetry.limits import Limits


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, compression="gz", form=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}", format=form) as archive:
        for name, data in members.items():
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def members_of(data, name="upload", **limits):
    assert is_archive(File(name, data))
    return list(unpack(File(name, memoryview(data)), Limits(**limits)))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_paths_are_cleaned_and_junk_passes_without_a_word(pack):
    junk = ["__MACOSX/a/._1.png", "a/.DS_Store", "a/Thumbs.db", "a/._1.png"]
    names = ["./a/1.png", "b\\1.png", "../../up.png", "/root.png", "cafe\u0301/猫.png"]
    found = members_of(pack(dict.fromkeys(junk + names, b"x")))
    assert found == [File(name, b"x") for name in ("a/1.png", "b/1.png", "up.png", "root.png", "café/猫.png")]


@settings.get_profile("inputs")
@given(
    st.dictionaries(
        st.from_regex(r"([aé]{1,60}/){0,2}[b ü]{1,40}", fullmatch=True), st.binary(max_size=600), min_size=1
    ),
    st.sampled_from(["", "gz", "bz2"]),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_a_tar_gives_back_what_went_in(members, compression, form):
    assert members_of(tarred(members, compression, form)) == list(members.items())


def test_a_ustar_name_with_a_prefix():
    members = {"a" * 90 + "/" + "b" * 90: b"x"}
    assert members_of(tarred(members, "xz", tarfile.USTAR_FORMAT)) == list(members.items())


def test_utf8_names_without_their_flag():
    assert members_of(zipped({"cafXX": b""}).replace(b"XX", "é".encode()))[0].name == "café"


def test_links_are_listed_and_not_followed():
    in_tar, in_zip = tarfile.TarInfo("link"), zipfile.ZipInfo("link")
    in_tar.type, in_tar.linkname, in_zip.external_attr = tarfile.SYMTYPE, "other", 0o120777 << 16
    for data in (tarred({in_tar: b"", "other": b"x"}), zipped({in_zip: b"other", "other": b"x"})):
        link, other = members_of(data)
        assert (type(link), other) == (Skipped, ("other", b"x"))
        assert link.reason.startswith("link: it is a link")


def test_a_damaged_zip_member_costs_only_itself():
    bad, good = members_of(zipped({"a": b"first", "b": b"second"}, zipfile.ZIP_STORED).replace(b"first", b"fir5t"))
    assert "CRC" in bad.reason
    assert good == ("b", b"second")


@pytest.mark.parametrize("end", [700, 1024, 1100, 2048])
def test_a_cut_tar_is_never_a_shorter_one(end):
    with pytest.raises(InputError, match="cut short"):
        members_of(tarred({"a": b"x" * 500, "b": b"y"}, "")[:end])


def test_a_damaged_tar_header_is_not_the_end():
    with pytest.raises(InputError, match="breaks off"):
        members_of(tarred({"a": b"x", "second": b"y"}, "").replace(b"second", b"secund"))


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("limit", [{"max_members": 2}, {"max_unpacked_bytes": 25_000}])
def test_limits(pack, limit):
    with pytest.raises(LimitError, match=f"FACETRY_{next(iter(limit)).upper()}"):
        members_of(pack(dict.fromkeys("abc", bytes(10_000))), **limit)


@pytest.mark.parametrize("pack", [zipped, tarred, lambda members: gzip.compress(members["big"], 1)])
def test_a_large_member_is_not_held_in_memory(monkeypatch, pack):
    monkeypatch.setattr(archives, "HELD_BYTES", 2**16)
    data = pack({"big": bytes(2**23)})
    tracemalloc.start()
    (member,) = members_of(data, "big.gz")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert member == ("big", bytes(2**23))
    assert peak < 2**21


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped({"a": b"x"}), "inside an archive"),
        (zipped({"[Content_Types].xml": b""}), "Save the sheet as CSV"),
        (b"7z\xbc\xaf\x27\x1c", "Send a zip"),
    ],
    ids=["zip", "xlsx", "7z"],
)
def test_what_is_not_read_says_what_to_do(load, data, message):
    with pytest.raises(InputError, match=message):
        load(data)


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_name_that_is_not_utf8_keeps_its_folders_and_stays_its_own(form):
    names = ["k\udce4tzchen/caf\udce9.png", "k\udce4tzchen/caf\udce8.png"]
    found = members_of(tarred(dict.fromkeys(names, b"x"), form=form))
    assert [member.name for member in found] == ["k%E4tzchen/caf%E9.png", "k%E4tzchen/caf%E8.png"]


def test_a_size_that_does_not_fit_its_field():
    """From 8 GiB on, GNU writes it in binary and pax in a record."""
    member = tarfile.TarInfo("a")
    member.size = 2**33
    for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        assert read_header(io.BytesIO(member.tobuf(form)))[:3] == ("a", "file", 2**33)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU tar")
@pytest.mark.parametrize("form", ["gnu", "posix"])
def test_a_sparse_file_is_listed_and_the_next_is_read(tmp_path, form):
    with (tmp_path / "holes").open("wb") as file:
        for _ in range(40):
            file.seek(2**16, io.SEEK_CUR)
            file.write(b"x")
    (tmp_path / "next").write_bytes(b"y")
    command = ["tar", "--create", "--sparse", f"--format={form}", "holes", "next"]
    holes, following = members_of(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert holes.reason.startswith("holes: it is stored as a sparse file")
    assert following == ("next", b"y")
