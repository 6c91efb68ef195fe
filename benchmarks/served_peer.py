"""The peer for queries: the fastest library for each job behind a plain FastAPI route, as its users would serve it.

`PEER_DATA` names an .npz of `images`, `labels` and the components of our `nmf` and `archetypes`.
"""

import io
import os

import numpy as np
import orjson
import spams
from fastapi import FastAPI, Response, UploadFile
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors


def as_rows(images):
    return np.reshape(images, (len(images), -1)).astype(np.float32) / 255


def by_spams(solve, components, dtype, **options):
    basis = np.asfortranarray(components.T, dtype)

    def encode(rows):
        return solve(np.asfortranarray(rows.T, dtype), basis, **options).toarray().T.astype(np.float32)

    return encode, lambda codes: codes @ components


def create_app():
    given = np.load(os.environ["PEER_DATA"])
    training, rank, size = as_rows(given["images"]), len(given["nmf"]), given["images"].shape[2:0:-1]
    pca, kmeans = PCA(rank).fit(training), KMeans(rank, n_init=1, max_iter=5).fit(training)
    coders = {
        "nmf": by_spams(spams.lasso, given["nmf"], np.float32, lambda1=0, pos=True),
        "archetypes": by_spams(spams.decompSimplex, given["archetypes"], float, computeXtX=True),  # NaN in float32
        "pca": (pca.transform, pca.inverse_transform),
        "vq": (lambda rows: np.eye(rank, dtype=np.float32)[kmeans.predict(rows)], kmeans.cluster_centers_.__rmatmul__),
    }
    known = {kind: encode(training) for kind, (encode, _) in coders.items()}
    indexes = {kind: NearestNeighbors(n_neighbors=10, algorithm="brute").fit(codes) for kind, codes in known.items()}
    classifiers = {kind: LogisticRegression(max_iter=20).fit(codes, given["labels"]) for kind, codes in known.items()}
    app = FastAPI()

    def decoded(file):
        image = Image.open(io.BytesIO(file.file.read()))
        return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BILINEAR))

    @app.post("/{kind}/{query}")
    def answer(kind: str, query: str, files: list[UploadFile]):
        rows, (encode, decode) = as_rows([decoded(file) for file in files]), coders[kind]
        codes = encode(rows)
        if query == "similar":
            results = indexes[kind].kneighbors(codes)
        elif query == "classify":
            results = [classifiers[kind].predict_proba(codes)]
        else:
            values = decode(codes)
            results = codes if query == "encode" else values, np.linalg.norm(rows - values, axis=1)
        return Response(orjson.dumps(list(map(np.ascontiguousarray, results)), option=orjson.OPT_SERIALIZE_NUMPY))

    return app
