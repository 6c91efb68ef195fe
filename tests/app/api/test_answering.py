import asyncio
import io

import numpy as np
from PIL import Image

from facetry.kinds.pca import PcaKind
from tests.support import eventually, noise, npy, png, problem, zipped


def test_clips_of_too_many_frames_or_pixels_are_pointed_to_apply(api, client):
    job = client.run(kind="pca", dataset=client.upload([("a.npy", npy(noise(9, 8, 8)))])["id"], rank=2)
    here = api(max_query_rows=4, max_query_clip_pixels=3 * 64)
    export = client.request("GET", f"/v1/models/{job['model']}/export")
    id = here.post("/v1/models/import", files={"files": export.content}).json()["id"]

    def ask(frames, side=8):
        first, *rest = map(Image.fromarray, noise(frames, side, side))
        first.save(file := io.BytesIO(), "PNG", save_all=True, append_images=rest)
        return here.post(f"/v1/models/{id}/encode", files={"files": file.getvalue()})

    assert ask(3).is_success
    assert ask(1, side=99).is_success
    assert "CLIP_PIXELS is 192. Upload them as a dataset, and submit an `apply` job" in problem(ask(4), 413)
    assert "FACETRY_MAX_QUERY_ROWS" in problem(ask(5), 413)


def test_only_one_small_photo_for_a_small_loaded_model_is_answered_on_the_event_loop(api, client, monkeypatch):
    dataset = client.upload([("a.npy", npy(noise(80, 32, 32)))])["id"]
    loops, encode = [], PcaKind.encode
    monkeypatch.setattr("app.api.application.warm_up", lambda _: None)
    monkeypatch.setattr(PcaKind, "encode", lambda *given: loops.append(asyncio._get_running_loop()) or encode(*given))
    photo = png(noise(8, 8))
    with api() as here:
        eventually(lambda: here.get("/readyz?only=queries").is_success)

        def imported(**spec):
            model = client.run(kind="pca", dataset=dataset, **spec)["model"]
            export = client.request("GET", f"/v1/models/{model}/export").content
            return here.post("/v1/models/import", files={"files": export}).json()["id"]

        def on_loop(model, *files):
            here.post(f"/v1/models/{model}/encode", files=[("files", file) for file in files]).raise_for_status()
            return loops[-1] is not None

        small = imported(rank=2)
        assert [on_loop(small, photo), on_loop(small, photo)] == [False, True]
        for files in ([png(np.zeros((300, 300), np.uint8))], [photo, photo], [zipped({"a.png": photo})]):
            assert not on_loop(small, *files)
        for model in (imported(rank=70), imported(rank=2, features={"kind": "gradients"})):
            assert not any(on_loop(model, photo) for _ in range(2))
        here.app.state.context.store.models.delete(small)
        problem(here.post(f"/v1/models/{small}/encode", content=photo), 404)
