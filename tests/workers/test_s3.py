"""A blob store that refuses, is the wrong one, is away or is slow."""

import os
from concurrent.futures import ThreadPoolExecutor

import obstore
import pytest
from obstore.store import from_url

from app.local import local_stack
from app.store import Store, checks
from app.store.bucket import Bucket
from app.store.connection import retry_while_unavailable
from app.store.records import Attempt
from app.store.segments import packing
from app.store.tasks import TRIES
from facetry.client import Client
from facetry.errors import ConflictError, FacetryError
from facetry.inputs import NO_OPTIONS, File
from tests.servers import Relay, free_ports
from tests.support import eventually, noise, npy, problem, refusal
from workers import run, tasks


def verify(store):
    """As a start does it, for SeaweedFS may stall beside the slow upload."""
    retry_while_unavailable(lambda: checks.verify(store))


def s3_port():
    return int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])


@pytest.fixture(scope="module", autouse=True)
def slow_upload(s3, tmp_path_factory):
    """60 MiB at 14 Mbit/s. It mostly waits, so it runs beside the other tests."""
    (path := tmp_path_factory.mktemp("slow") / "upload").write_bytes(bytes(60 * 2**20))
    with Relay(s3_port(), 14e6 / 8) as link, ThreadPoolExecutor(1) as thread:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{link.port}")
            upload = thread.submit(Bucket(f"{s3}/slow").put, "upload", path)
            eventually(lambda: link.connections)
        yield upload


@pytest.fixture
def store_at(settings, s3, tmp_path):
    """A host with a folder of its own, and a prefix of the bucket."""

    def make(prefix, host="api", **changed):
        changed |= {"blob_url": f"{s3}/{tmp_path.name}/{prefix}", "data_dir": tmp_path / host}
        return Store(settings.model_copy(update=changed))

    return make


def upload(store):
    with store.blobs.disk.scratch() as scratch:
        with packing(scratch / "upload", store.blobs) as pack:
            pack.add(File("a.npy", npy(noise(9, 8, 8))))
        return store.datasets.add(scratch / "upload", "a.npy", NO_OPTIONS, None, None, None)


def ingest_until_ended(store, dataset, monkeypatch):
    monkeypatch.setattr(tasks, "shared_store", lambda: store)
    monkeypatch.setattr(run, "BLOB_RETRY_SECONDS", 0)
    awaited = store.datasets.pin(dataset).awaited
    for _ in range(100):
        if (ingest := store.tasks.get(awaited)[0]).ended:
            break
        tasks.perform(*Attempt(ingest.id, ingest.attempt))
    return ingest


@pytest.mark.parametrize("user", ["cannot-list", "cannot-write", "unknown"])
def test_a_user_who_lacks_a_right_is_refused_at_the_start_with_the_rights_needed(store_at, monkeypatch, user):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
    with pytest.raises(FacetryError, match=r"403.*s3:ListBucket"):
        verify(store_at("live"))


def test_a_worker_with_the_wrong_prefix_or_bucket_does_not_start(store_at, settings, s3, tmp_path):
    verify(store_at("live"))
    worker = {"redis_url": settings.redis_url.get_secret_value(), "data_dir": tmp_path / "worker"}
    assert "another blob store" in refusal("worker", blob_url=f"{s3}/typo", **worker)
    assert "FACETRY_BLOB_URL" in refusal("worker", blob_url="s3://absent", **worker)
    with pytest.raises(ConflictError, match="another blob store"):
        verify(Store(settings))


def test_a_bucket_of_format_1_is_known_by_its_uploads_and_then_marked(store_at):
    store = store_at("live")
    store.database.redis.set("facetry:blob-store", "remote")
    dataset = upload(store)
    with pytest.raises(ConflictError, match="another blob store"):
        verify(store_at("typo"))
    verify(store)
    store.datasets.delete(dataset)
    with pytest.raises(ConflictError, match="another blob store"):
        verify(store_at("typo"))


def test_work_that_the_store_keeps_refusing_fails_and_says_why(store_at, monkeypatch):
    dataset = upload(store_at("live"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "cannot-write")
    ingest = ingest_until_ended(store_at("live", "worker"), dataset, monkeypatch)
    assert (ingest.status, ingest.crashes) == ("failed", TRIES)
    assert "s3:PutObject" in ingest.error.detail


def test_work_waits_for_a_store_that_is_away_but_not_past_the_limit(store_at, monkeypatch):
    dataset = upload(store_at("live"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    ingest = ingest_until_ended(store_at("live", "worker", max_job_seconds=2), dataset, monkeypatch)
    assert (ingest.status, ingest.crashes) == ("failed", 0)
    assert ingest.attempt > 1
    assert "FACETRY_MAX_JOB_SECONDS" in ingest.error.detail


def test_the_service_is_not_ready_while_its_store_is_away_or_has_lost_its_data(s3, tmp_path):
    with Relay(s3_port()) as link:
        settings = {"FACETRY_BLOB_URL": f"{s3}/ready", "AWS_ENDPOINT_URL": f"http://127.0.0.1:{link.port}"}
        with local_stack(tmp_path, 1, settings) as stack:
            http = Client(stack.url).http
            eventually(lambda: http.get("/readyz").is_success)
            (link.target,) = free_ports(1)
            assert "blob store does not answer" in problem(http.get("/readyz"), 503)
            assert http.get("/readyz?only=queries").is_success
            link.target = s3_port()
            eventually(lambda: http.get("/readyz").is_success)
            bucket = from_url(f"{s3}/ready")
            obstore.delete(bucket, [each["path"] for each in obstore.list(bucket).collect()])
            assert "another blob store" in problem(http.get("/readyz"), 503)


def test_a_large_upload_passes_a_slow_link(slow_upload, s3):
    slow_upload.result()
    assert Bucket(f"{s3}/slow").size("upload") == 60 * 2**20
