import shutil

import redis
from pydantic import SecretStr

from tests.support import noise, png, problem

FILES = [("files", ("a.png", png(noise(40, 40))))]


def stored_files(settings):
    return [path for folder in ("blobs", "scratch") for path in (settings.data_dir / folder).iterdir()]


def test_while_redis_is_away_the_answer_is_503_with_retry_after(api, tmp_path):
    http = api(redis_url=SecretStr(f"unix://:password@{tmp_path}/absent.sock"))
    for reply in (http.get("/v1/jobs"), http.get("/readyz"), http.post("/v1/datasets", files=FILES)):
        assert "password" not in problem(reply, 503)
        assert reply.headers["retry-after"]
    assert http.get("/livez").status_code == 200


def test_a_full_redis_refuses_new_work_and_still_reads_and_deletes(api, settings):
    http = api()
    dataset = http.post("/v1/datasets", files=FILES).json()["id"]
    job = http.post("/v1/jobs", json={"kind": "pca", "dataset": dataset}).json()["id"]
    redis.from_url(settings.redis_url.get_secret_value()).config_set("maxmemory", 1)
    assert "Redis is full" in problem(http.post("/v1/datasets", files=FILES), 507)
    problem(http.post("/v1/jobs", json={"kind": "pca", "dataset": dataset}), 507)
    for path in ("/v1/datasets", "/v1/jobs", "/metrics"):
        assert http.get(path).status_code == 200
    for path in (f"/v1/jobs/{job}", f"/v1/datasets/{dataset}"):
        assert http.delete(path).status_code == 204
    assert not stored_files(settings)


def test_a_full_disk_or_queue_refuses_new_work(api):
    dataset = api().post("/v1/datasets", files=FILES).json()["id"]
    full = api(disk_reserve_bytes=2**60)
    assert "disk is full" in problem(full.post("/v1/datasets", files=FILES), 507)
    assert full.get(f"/v1/datasets/{dataset}").status_code == 200
    reply = api(max_queue_length=1).post("/v1/jobs", json={"kind": "pca", "dataset": dataset})
    assert "FACETRY_MAX_QUEUE_LENGTH" in problem(reply, 503)


def test_a_broken_upload_leaves_nothing_behind(api, settings):
    http = api()
    request = http.build_request("POST", "/v1/datasets", files=FILES)
    headers = {"Content-Type": request.headers["content-type"]}
    assert "ends early" in problem(http.post("/v1/datasets", content=request.read()[:-60], headers=headers), 422)
    assert not stored_files(settings)
    assert http.get("/v1/datasets").json()["items"] == []


def test_the_service_is_ready_only_while_it_can_accept_and_run_work(api, settings):
    def ready(path="/readyz", **changed):
        http = api(**changed)
        http.app.state.context.warm = True
        return http.get(path)

    assert "kernels" in problem(api().get("/readyz"), 503)
    assert "No worker" in problem(ready(), 503)
    assert ready("/readyz?only=queries").is_success
    http = api()
    http.post("/v1/datasets", files=FILES)
    http.app.state.context.store.tasks.announce_workers(60)
    assert ready().is_success
    assert "FACETRY_MAX_QUEUE_LENGTH" in problem(ready(max_queue_length=1), 503)
    assert "disk is full" in problem(ready(disk_reserve_bytes=2**60), 503)
    assert ready("/readyz?only=queries", disk_reserve_bytes=2**60).is_success
    shutil.rmtree(settings.data_dir / "blobs")
    http.app.state.context.warm = True
    assert "another blob store" in problem(http.get("/readyz"), 503)
