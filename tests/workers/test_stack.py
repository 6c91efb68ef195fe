import signal

import psutil
import pytest

from app.local import local_stack
from app.store.tasks import TRIES
from benchmarks.faults import VICTIMS, fault_run
from benchmarks.processes import processes
from facetry.client import Client
from facetry.errors import LimitError
from tests.support import eventually, facetry, is_gone, noise, npy, problem, refusal, start_long_job, zipped


def next_horse(stack, *earlier):
    def find():
        return [horse for horse in processes(stack)["horse"] if horse not in earlier and not is_gone(horse)]

    return eventually(find)[0]


def test_the_demo_is_served_a_second_serve_is_refused_and_ctrl_c_stops_everything(tmp_path):
    with facetry("serve", "--demo", "--port", 0, "--data-dir", tmp_path, log_level="error") as process:
        try:
            url, model = (process.stdout.readline().split()[-1] for _ in range(2))
            client = Client(url)
            assert client.get("/readyz") == {"status": "ready"}
            assert client.get(model)["kind"] == "archetypes"
            assert "Another `facetry serve`" in refusal("serve", "--port", 0, "--data-dir", tmp_path)
            job = start_long_job(client)
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
    assert all(map(is_gone, family))
    with local_stack(tmp_path) as stack:
        client = Client(stack.url)
        assert client.get("/v1/models/demo")["name"] == "demo"
        eventually(lambda: client.get(f"/v1/jobs/{job['id']}")["status"] == "running")


def test_unsafe_or_mistaken_starts_are_refused(tmp_path):
    assert "FACETRY_API_KEY" in refusal("serve", "--host", "0.0.0.0", "--port", 0, data_dir=tmp_path / "a")
    assert "FACETRY_API_KEY" in refusal("serve", "--port", 0, data_dir=tmp_path / "a", query_key="camera")
    assert "FACETRY_MAX_RANK" in refusal("serve", "--port", 0, data_dir=tmp_path / "a", max_rank="many")
    assert "FACETRY_REDIS_URL" in refusal("worker", data_dir=tmp_path / "a")


def test_an_api_that_cannot_start_stops_the_stack(tmp_path, monkeypatch):
    (tmp_path / "uvicorn.py").write_text("raise SystemExit(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "The API did not start" in refusal("serve", "--port", 0, "--workers", 0, data_dir=tmp_path / "a")


def test_a_job_that_keeps_killing_its_worker_fails_and_says_why(stack, client):
    job, killed = start_long_job(client), []
    for _ in range(TRIES):
        eventually(lambda: client.get(f"/v1/jobs/{job['id']}")["status"] == "running")
        killed.append(next_horse(stack, *killed))
        killed[-1].kill()
        eventually(lambda: not killed[-1].is_running())
    assert "SIGKILL" in client.ended(job)["error"]["detail"]


def test_a_workers_limits_on_time_memory_and_unpacking_fail_the_work_by_name(tmp_path):
    limits = {"MAX_JOB_SECONDS": "2", "WORKER_MEMORY_BYTES": "300MB", "MAX_UNPACKED_BYTES": "1MB"}
    with local_stack(tmp_path, settings={f"FACETRY_{name}": value for name, value in limits.items()}) as stack:
        client = Client(stack.url)
        assert "FACETRY_MAX_JOB_SECONDS" in client.ended(start_long_job(client))["error"]["detail"]
        images = client.upload([("a.npy", npy(noise(300, 4, 4)))])
        with pytest.raises(LimitError, match=r"needs about [0-9.]+ GB"):
            client.run(kind="nmf", dataset=images["id"], rank=300, features={"size": [2000, 2000]})
        bomb = [("bomb.zip", zipped({"a.npy": bytes(2_000_000)}))]
        failed = client.upload(bomb)
        assert "FACETRY_MAX_UNPACKED_BYTES" in failed["error"]["detail"]
        problem(client.http.post("/v1/jobs", json={"kind": "pca", "dataset": failed["id"]}), 422)
        # A failed upload costs a dataset none of its other items.
        appended = client.upload(bomb, images["id"])
        assert (appended["status"], appended["skipped"][0]["name"]) == ("ready", "bomb.zip")


def test_no_job_is_lost_doubled_or_stuck_whichever_process_is_killed(tmp_path):
    counts = fault_run(tmp_path, 20, list(VICTIMS))
    assert [counts[fault] for fault in ("lost", "doubled", "stuck", "broken")] == [0, 0, 0, 0]
    assert counts["succeeded"] + counts["failed"] == 20
    assert counts["succeeded"] >= 19


def test_a_horse_serves_small_jobs_in_a_row_keeps_no_file_and_is_replaced_if_it_dies_idle(tmp_path):
    with local_stack(tmp_path, workers=1) as stack:
        client = Client(stack.url)
        (worker,) = eventually(lambda: processes(stack)["worker"])
        (first,) = eventually(worker.children)
        dataset = client.upload([("a.npy", npy(noise(30, 8, 8)))])["id"]
        for kind in ("nmf", "pca", "archetypes"):
            client.run(kind="apply", dataset=dataset, model=client.run(kind=kind, dataset=dataset, rank=3)["model"])
        eventually(lambda: not processes(stack)["horse"])
        assert worker.children() == [first]
        first.kill()
        assert client.run(kind="pca", dataset=dataset, rank=3)["status"] == "succeeded"
