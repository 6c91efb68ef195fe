import asyncio
import csv
import gc
import io
import json
from uuid import uuid4

import numpy as np
import pytest

from app.api.jobs import _next_poll
from benchmarks.processes import processes
from tests.support import array_of, eventually, is_gone, noise, npy, png, problem, start_long_job


@pytest.fixture(scope="module")
def matrix(client):
    return client.upload([("a.npy", npy(np.random.default_rng(0).random((250, 6))))])["id"]


def test_a_job_is_accepted_at_once_and_shows_its_defaults_when_done(client, matrix):
    reply = client.http.post("/v1/jobs", json={"kind": "nmf", "dataset": matrix})
    assert (reply.status_code, reply.headers["location"]) == (202, f"/v1/jobs/{reply.json()['id']}")
    job = client.ended(reply.json())
    assert (job["status"], job["progress"]["fraction"], job["spec"]["seed"]) == ("succeeded", 1, 0)
    assert array_of(client, job["model"], "components").shape == (job["spec"]["rank"], 6)
    assert job["created_at"] < job["started_at"] < job["finished_at"]


def test_the_same_seed_gives_the_same_model(client, matrix):
    first, second = (client.run(kind="archetypes", dataset=matrix, rank=4, seed=3)["model"] for _ in range(2))
    np.testing.assert_array_equal(array_of(client, first, "components"), array_of(client, second, "components"))


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"kind": "nfm"}, "kind: must be one of"),
        ({"rnak": 3}, "rnak: is not a known field"),
        ({"rank": 7}, "rank:"),
        ({"rank": "many"}, "rank:"),
        ({"kind": "vq", "rank": 5000}, "rank:"),
        ({"dataset": "ds_0"}, "dataset:"),
        ({"split": "test"}, "split:"),
        ({"name": "a/b"}, "name:"),
        ({"features": {"size": [4, 4]}}, "features:"),
        ({"kind": "apply", "model": "nobody"}, "model:"),
    ],
)
def test_a_job_that_is_bound_to_fail_is_refused_by_its_field(client, matrix, fields, start):
    spec = {"kind": "nmf", "dataset": matrix, **fields}
    assert problem(client.http.post("/v1/jobs", json=spec), 422).startswith(start)


def test_a_body_that_is_not_json_and_an_unknown_parameter_are_errors(client):
    assert "Content-Type" in problem(client.http.post("/v1/jobs", data={"kind": "nmf"}), 422)
    assert problem(client.http.get("/v1/jobs?limt=3"), 422).startswith("limt:")
    problem(client.http.get("/v1/nothing"), 404)


def test_a_job_on_a_dataset_that_is_still_ingesting_uses_the_files_sent_up_to_then(client):
    image = png(noise(8, 8))
    dataset = client.upload([(f"{number}.png", image) for number in range(3000)], wait=False)
    good, bad = (
        client.request("POST", "/v1/jobs", json={"kind": "pca", "dataset": dataset["id"], "rank": rank}).json()
        for rank in (1, 65)
    )
    client.upload([("late.png", image)], dataset["id"])
    assert len(array_of(client, client.ended(good)["model"], "coefficients")) == 3000
    refusal = client.http.post("/v1/jobs", json={"kind": "pca", "dataset": dataset["id"], "rank": 65})
    assert client.ended(bad)["error"]["detail"].startswith("rank:")
    assert client.ended(bad)["error"]["status"] == refusal.status_code == 422


def test_a_long_job_reports_progress_holds_its_dataset_lets_short_ones_pass_and_can_be_canceled(client, stack, matrix):
    job = start_long_job(client)
    path, dataset = f"/v1/jobs/{job['id']}", f"/v1/datasets/{job['spec']['dataset']}"
    (horse,) = eventually(lambda: len(found := processes(stack)["horse"]) == 1 and found)
    eventually(lambda: client.get(path)["progress"]["stage"] != "starting")
    assert job["id"] in problem(client.http.delete(dataset), 409)
    short = client.run(kind="pca", dataset=matrix, rank=1)
    with client.http.stream("GET", f"{path}/events") as stream:
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))
        assert next(events)["status"] == "running"
        assert client.request("POST", f"{path}/cancel").json()["status"] == "canceled"
        assert list(events)[-1]["status"] == "canceled"
    eventually(lambda: is_gone(horse), 5)
    assert client.get(path)["model"] is None
    assert client.http.delete(dataset).status_code == 204
    problem(client.http.post(f"/v1/jobs/{short['id']}/cancel"), 409)


def test_a_repeated_submission_gives_the_first_job(client, matrix):
    spec, headers = {"kind": "pca", "dataset": matrix, "rank": 2}, {"Idempotency-Key": uuid4().hex}
    first, second = (client.request("POST", "/v1/jobs", json=spec, headers=headers).json() for _ in range(2))
    assert first["id"] == second["id"]
    problem(client.http.post("/v1/jobs", json=spec | {"rank": 3}, headers=headers), 422)


def test_apply_pages_its_results_and_deleting_the_job_keeps_the_model(client, matrix):
    model = client.run(kind="nmf", dataset=matrix, rank=3)["model"]
    job = client.run(kind="apply", dataset=matrix, model=model)
    path = f"/v1/jobs/{job['id']}"
    assert (job["spec"]["query"], job["summary"]["results"]) == ("encode", 250)
    first = client.get(f"{path}/results", limit=130)
    second = client.get(f"{path}/results", limit=130, cursor=first["next"])
    assert second["next"] is None
    found = [result["coefficients"] for result in first["items"] + second["items"]]
    np.testing.assert_allclose(found, array_of(client, model, "coefficients"), atol=1e-5)
    assert client.http.delete(path).status_code == 204
    problem(client.http.get(f"{path}/results"), 404)
    assert client.get(f"/v1/models/{model}")["id"] == model


def test_results_as_csv_have_a_row_for_each_match_and_names_stay_text(client):
    dataset = client.upload([(name, png(noise(4, 4, seed=seed))) for seed, name in enumerate(["=1+1", "b,é", "-3"])])
    model = client.run(kind="pca", dataset=dataset["id"], rank=2)["model"]
    job = client.run(kind="apply", dataset=dataset["id"], model=model, query="similar", options={"limit": 2})
    text = client.request("GET", f"/v1/jobs/{job['id']}/results", headers={"Accept": "text/csv"}).text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["name"] for row in rows] == ["'=1+1", "'=1+1", "b,é", "b,é", "-3", "-3"]
    assert {row["matches.name"] for row in rows[:2]} == {"b,é", "-3"}


def test_apply_refuses_what_the_model_cannot_do(client, matrix):
    spec = {"kind": "apply", "dataset": matrix, "model": client.run(kind="pca", dataset=matrix, rank=1)["model"]}
    images = client.upload([("a.png", png(noise(2, 3)))])["id"]
    assert "It has: encode" in problem(client.http.post("/v1/jobs", json=spec | {"query": "classify"}), 422)
    assert "options.limt" in problem(client.http.post("/v1/jobs", json=spec | {"options": {"limt": 1}}), 422)
    assert "takes a matrix" in problem(client.http.post("/v1/jobs", json=spec | {"dataset": images}), 422)


def test_lists_page_newest_first(client, matrix):
    older, newer = (client.run(kind="pca", dataset=matrix, rank=1)["id"] for _ in range(2))
    first = client.get("/v1/jobs", limit=1)
    second = client.get("/v1/jobs", limit=1, cursor=first["next"])
    assert [page["items"][0]["id"] for page in (first, second)] == [newer, older]


def test_metrics_count_jobs(client, matrix):
    client.run(kind="pca", dataset=matrix, rank=1)
    text = client.request("GET", "/metrics").text
    assert 'facetry_job_seconds_count{kind="pca",status="succeeded"}' in text
    assert "facetry_queue_depth 0.0" in text


def test_jobs_are_listed_by_status_a_page_at_a_time(api, monkeypatch):
    monkeypatch.setattr("app.store.jobs._SCANNED_JOBS", 2)
    service = api()
    spec = {"kind": "pca", "dataset": service.post("/v1/datasets/sample?theme=puppet").json()["id"]}
    ids = [service.post("/v1/jobs", json=spec).json()["id"] for _ in range(7)][::-1]
    for id in ids[::3]:
        service.post(f"/v1/jobs/{id}/cancel")

    def pages(status):
        query = {"status": status, "limit": 2}
        while query.get("cursor", True):
            page = service.get("/v1/jobs", params=query).json()
            query["cursor"] = page["next"]
            yield [ids.index(job["id"]) for job in page["items"]]

    assert [list(pages(status)) for status in ("canceled", "queued", "failed")] == [
        [[0, 3], [6]],
        [[1, 2], [4, 5]],
        [[]],
    ]
    assert service.get(f"/v1/jobs/{ids[0]}").json()["requested"] == spec


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"name": "Anna's faces"}, "name: may hold up to 128 letters"),
        ({"features": {"size": 32}}, "features.size: should be a width and a height"),
        ({"features": {"size": [32]}}, "features.size: should be a width and a height"),
        ({"features": {"crop": [1, 2]}}, "features.crop: should be a list of 4 values."),
    ],
)
def test_a_malformed_field_is_explained_in_plain_words(client, fields, said):
    assert problem(client.http.post("/v1/jobs", json={"kind": "pca", "dataset": "", **fields}), 422).startswith(said)


def test_a_job_that_is_deleted_after_its_stream_has_left_logs_no_error(api, caplog):
    context = api().app.state.context

    async def leave():
        stream = asyncio.create_task(_next_poll(context, "job_gone"))
        await asyncio.sleep(0)
        stream.cancel()
        while context.job_polls:
            await asyncio.sleep(0.01)

    asyncio.run(leave())
    gc.collect()
    assert "never retrieved" not in caplog.text
