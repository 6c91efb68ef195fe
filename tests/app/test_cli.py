import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import psutil
import pytest
from PIL import Image

from app import sample
from app.cli import main
from app.cli.parameters import as_spec
from facetry import userdata
from facetry.client import Client
from facetry.remote_model import RemoteModel
from tests.support import eventually, noise

FACETRY = [sys.executable, "-P", "-m", "facetry"]


def unpack(theme, root, count=None):
    with zipfile.ZipFile(io.BytesIO(sample.draw(theme).data)) as archive:
        archive.extractall(root, archive.namelist()[:count])
    return root


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return unpack("figures", tmp_path_factory.mktemp("cli"), 24) / "train"


@pytest.fixture
def facetry(client, capsys, monkeypatch):
    """Runs a command in this process, against the shared service. Gives its exit code, its JSON and its stderr."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments, url=client.url):
        monkeypatch.setattr(sys, "argv", ["facetry", *map(str, arguments), *(["--url", url] if url else [])])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return ended.value.code or 0, out and json.loads(out), err

    return run


def test_run_and_query_need_no_server(folder, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()

    def facetry(*arguments):
        environment = os.environ | {"TMPDIR": str(scratch)}
        return json.loads(subprocess.check_output([*FACETRY, *arguments], cwd=tmp_path, env=environment))

    job = facetry("run", "archetypes", folder, "--set", "rank=3", "--out", "out")
    assert sorted(job["files"]) == sorted(path.name for path in (tmp_path / "out").iterdir())
    assert Image.open(tmp_path / "out/components.png").width > 100
    (result,) = facetry("query", "out/model.npz", "encode", folder / "bend/3.png")["results"]
    assert result["coefficients"] == pytest.approx(np.load(tmp_path / "out/coefficients.npy")[0], abs=1e-3)
    assert not list(scratch.iterdir())


def test_a_folder_sent_in_pieces_is_the_same_dataset_as_its_archive(facetry, client, tmp_path, monkeypatch):
    monkeypatch.setattr(userdata.inputs, "PIECE_FILES", 20)
    _, job, _ = facetry("run", "vq", unpack("scenes", tmp_path / "scenes"), "-s", "rank=2", "--out", tmp_path / "out")
    sent, whole = job["spec"]["dataset"], client.sample("scenes")["id"]
    assert client.items(f"/v1/datasets/{sent}/items") == client.items(f"/v1/datasets/{whole}/items")


def test_a_query_in_pieces_counts_on(facetry, folder, tmp_path, monkeypatch):
    facetry("run", "pca", folder, "-s", "rank=2", "-s", "name=cli-pieces", "--out", tmp_path)
    monkeypatch.setattr(userdata.inputs, "PIECE_FILES", 10)
    _, reply, _ = facetry("query", "cli-pieces", "similar", folder, "--set", "limit=2")
    assert [(result["index"], len(result["matches"])) for result in reply["results"]] == [(at, 2) for at in range(24)]
    assert "It has: encode" in facetry("query", "cli-pieces", "enocde", folder)[2]


def test_a_model_file_answers_as_the_service_does(facetry, tmp_path):
    folder = unpack("figures", tmp_path / "figures", 12)
    (folder / "README.md").write_text("Drawn figures.")
    _, job, err = facetry("run", "nmf", folder, "-s", "rank=2", "--out", tmp_path / "out")
    assert (err, job["skipped"][0]["name"]) == ("", "README.md")
    arguments = "query", tmp_path / "out/model.npz", "similar", folder, "-s", "limit=2"
    assert facetry(*arguments, url=None)[1]["results"] == facetry(*arguments)[1]["results"]
    assert "It has: encode" in facetry("query", arguments[1], "enocde", folder, url=None)[2]
    assert "not a whole Facetry model" in facetry("query", folder / "README.md", "encode", folder, url=None)[2]


def test_a_query_saves_its_picture_or_its_array(facetry, folder, tmp_path):
    facetry("run", "pca", folder, "-s", "rank=2", "--out", tmp_path / "out", url=None)
    model = f"{tmp_path}/out/"
    assert "`similar` takes limit." in facetry("query", model, "similar", folder, "-s", "limt=1")[2]
    assert "a picture of `reconstruct`" in facetry("query", model, "encode", folder, "--out", tmp_path / "a.png")[2]
    facetry("query", model, "encode", folder, "--out", tmp_path / "codes.npy", url=None)
    assert np.load(tmp_path / "codes.npy") == pytest.approx(np.load(tmp_path / "out/coefficients.npy"), abs=1e-3)
    facetry("query", model, "reconstruct", folder / "bend/3.png", "--out", tmp_path / "rebuilt.png")
    assert Image.open(tmp_path / "rebuilt.png").format == "PNG"
    code, _, err = facetry("query", model, "encode", folder, "--out", tmp_path / "codes.csv")
    assert (code, "give a .png" in err) == (2, True)


def test_a_file_is_not_saved_under_another_formats_name(facetry, client, folder, tmp_path):
    assert "would hold a .zip" in facetry("export", folder, "--format", "coco", "--out", tmp_path / "labels.json")[2]
    job = client.fit("pca", folder, rank=2).apply(folder).job["id"]
    assert "would hold a .csv" in facetry("export", job, "--out", tmp_path / "found.json")[2]
    assert not list(tmp_path.iterdir())


def test_apply_borrows_a_model_file_and_saves_a_table(facetry, client, folder, tmp_path):
    facetry("run", "nmf", folder, "-s", "rank=4", "--out", fit := tmp_path / ("long" * 40))
    before = client.items("/v1/models")
    settings = "-s", f"model={fit}/model.npz", "-s", "query=classify"
    _, job, _ = facetry("run", "apply", folder, *settings, "--out", tmp_path / "applied")
    with (tmp_path / "applied/results.csv").open() as table:
        assert len(list(csv.DictReader(table))) == job["summary"]["scored"] == 24
    assert client.items("/v1/models") == before


def test_a_second_run_replaces_the_first_and_nothing_else(facetry, tmp_path):
    folder = unpack("figures", tmp_path, 8)
    facetry("run", "pca", folder, "-s", "rank=2", "--out", out := folder / "out")
    (out / "notes.txt").write_text("mine")
    _, job, err = facetry("run", "vq", folder, "-s", "rank=2", "--out", out)
    assert (job["summary"]["rows"], err) == (8, "")
    assert {path.name for path in out.iterdir()} == {*job["files"], "notes.txt"}
    code, _, err = facetry("run", "vq", folder, "--out", folder)
    assert (code, "holds other files" in err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "code", "told"),
    [
        (["pac"], 1, "pac: is not a kind"),
        (["pca", "-s", "rnak=2"], 1, "rnak: is not a known field. `pca` takes name, split"),
        (["pca", "--rank", "2"], 2, "--rank. A parameter is given as --set NAME=VALUE"),
        (["pca", "-s", "features=neural"], 1, "features: is a group of fields"),
        (["pca", "-s", "rank=500"], 1, "rank: 500"),
        (["pca", "-s", "rank"], 2, "NAME=VALUE"),
        (["pca", "-s", "data=2"], 1, "data: is not a known field"),
        (["pca", "missing"], 2, "'missing' does not exist"),
    ],
)
@pytest.mark.parametrize("is_remote", [True, False])
def test_a_failure_is_one_line_and_leaves_nothing(facetry, client, folder, tmp_path, arguments, code, told, is_remote):
    before = client.items("/v1/datasets")
    exit_code, out, err = facetry("run", *arguments, folder, "--out", tmp_path / "out", url=is_remote and client.url)
    assert (exit_code, out, len(err.splitlines())) == (code, "", 1)
    assert told in err
    assert client.items("/v1/datasets") == before
    assert not list(tmp_path.iterdir())


def test_a_figure_that_fails_does_not_cost_the_model(facetry, folder, tmp_path, monkeypatch):
    draw = RemoteModel.figure_png
    monkeypatch.setattr(RemoteModel, "figure_png", lambda self, name: draw(self, name.replace("typi", "")))
    code, job, err = facetry("run", "pca", folder, "-s", "rank=2", "--out", tmp_path)
    assert (code, "typical.png" in err, "typical.png" in job["files"]) == (1, True, False)
    assert np.load(tmp_path / "model.npz")["components"].shape[0] == 2


def test_ctrl_c_takes_the_job_and_the_dataset_along(facetry, client, folder, tmp_path, monkeypatch):
    def interrupted(client, job):
        raise KeyboardInterrupt

    monkeypatch.setattr(Client, "follow", interrupted)
    before = client.items("/v1/datasets"), client.items("/v1/jobs")
    assert facetry("run", "archetypes", folder, "--out", tmp_path / "out") == (130, "", "")
    assert (client.items("/v1/datasets"), client.items("/v1/jobs")) == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_run_and_leaves_nothing(tmp_path, how):
    np.save(data := tmp_path / "noise.npy", noise(2000, 1000))
    settings = "-s", "rank=200", "-s", "loss=kl", "-s", "method=paper"
    command = [*FACETRY, "run", "nmf", data, *settings, "--out", tmp_path / "out"]
    # A suite that runs in the background would pass on its deafness to Ctrl-C.
    heed = signal.signal(signal.SIGINT, signal.default_int_handler)
    with psutil.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        signal.signal(signal.SIGINT, heed)
        eventually(lambda: process.cpu_times().user > 2)
        process.send_signal(how)
        assert process.wait() == 128 + how
    assert list(tmp_path.iterdir()) == [data]


def test_a_terminal_gets_a_table_without_a_names_escapes(facetry, client, folder, tmp_path):
    _, job, _ = facetry("run", "pca", folder, "-s", "rank=2", "--out", tmp_path / "out")
    (path := tmp_path / "[red]\x9b2J.png").write_bytes((folder / "walk/0.png").read_bytes())
    reader, writer = pty.openpty()
    command, shown = [*FACETRY, "query", job["model"], "encode", path, "--url", client.url], b""
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}):
        os.close(writer)
        with suppress(OSError), os.fdopen(reader, "rb", 0) as screen:
            while chunk := screen.read(4096):
                shown += chunk
    assert all(part in shown for part in (b"coefficients", rb"[red]\x9b2J.png"))


def test_kinds_lists_every_parameter(facetry):
    assert {"nmf", "apply"} <= {each["kind"] for each in facetry("kinds")[1]}
    takes = {each["parameter"]: each["takes"] for each in facetry("kinds", "nmf")[1]}
    assert facetry("kinds", "nmf", url=None) == facetry("kinds", "nmf")
    assert (takes["rank"], takes["features.color"]) == (["integer", "auto"], ["gray", "rgb"])


def test_a_setting_becomes_what_its_parameter_takes(facetry):
    parameters = {each["parameter"]: each for kind in ("detector", "nmf") for each in facetry("kinds", kind)[1]}
    texts = {"name": "12", "rank": "12", "labels": "1,stop sign", "features.size": "8x6", "features.crop": "[0,1,2,3]"}
    assert as_spec(texts, parameters) == {
        "name": "12",
        "rank": 12,
        "labels": ["1", "stop sign"],
        "features": {"size": [8, 6], "crop": [0, 1, 2, 3]},
    }


def test_a_command_that_asks_a_service_imports_no_numerical_code():
    script = "import sys, app.cli.run, app.cli.query, facetry.client; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_apply_saves_the_same_table_without_a_service(facetry, folder, tmp_path):
    facetry("run", "pca", folder, "-s", "rank=3", "--out", tmp_path / "fit", url=None)
    arguments = "run", "apply", folder, "-s", f"model={tmp_path}/fit/model.npz", "-s", "query=similar"
    facetry(*arguments, "-s", "options.limit=2", "--out", tmp_path / "here", url=None)
    facetry(*arguments, "-s", "options.limit=2", "--out", tmp_path / "there")
    table = (tmp_path / "here/results.csv").read_bytes()
    assert table == (tmp_path / "there/results.csv").read_bytes()
    assert len(table.splitlines()) == 1 + 2 * 24


def test_export_converts_files_here_or_saves_a_services_dataset(facetry, client, tmp_path):
    sources = {None: unpack("scenes", tmp_path / "scenes"), client.url: client.sample("scenes")["id"]}
    written = []
    for url, source in sources.items():
        assert facetry("export", source, "--format", "yolo", "--out", tmp_path / "out.zip", url=url)[0] == 0
        written.append(zipfile.ZipFile(tmp_path / "out.zip").read("labels/test/37.txt"))
    assert written[0] == written[1] != b""
