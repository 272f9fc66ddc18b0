"""A peer behind FastAPI, at its quickest: async routes on uvloop, orjson, no log, and by default one thread."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from threadpoolctl import ThreadpoolController, threadpool_limits


class Rows(BaseModel):
    data: list[list[float]]


def _answer(**content: Any) -> Response:
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


def fitting_app(peers: dict[str, Any], folder: Path) -> FastAPI:
    """Fits and queries the `served_peers` by name. A fit is answered once its model is on the disk."""
    app, pools, models = FastAPI(), ThreadpoolController(), {}

    @app.put("/{name}")
    async def fit(name: str, request: Request) -> Response:
        with pools.limit(limits=peers[name].threads):
            models[name] = peers[name].fit(await request.body())
        with (folder / f"{name}.joblib").open("wb") as file:
            joblib.dump(models[name], file)
            file.flush()
            os.fsync(file.fileno())
        return _answer(name=name)

    @app.post("/{name}")
    async def query(name: str, request: Request) -> Response:
        with pools.limit(limits=peers[name].threads):
            return _answer(**peers[name].query(models[name], await request.body()))

    return app


def model_app(stored: dict[str, Any]) -> FastAPI:
    app, model = FastAPI(), stored["model"]
    # Slicing a sparse matrix would take a good part of a request.
    histories = list(stored.get("matrix", ()))
    users, items = ({id: row for row, id in enumerate(stored.get(side, ()))} for side in ("users", "items"))

    def listed(found: np.ndarray, scores: np.ndarray) -> Response:
        hits = zip(found.tolist(), scores.tolist(), strict=True)
        return _answer(items=[{"item": stored["items"][item], "score": score} for item, score in hits])

    @app.get("/recommend")
    async def recommend(user: str) -> Response:
        return listed(*model.recommend(users[user], histories[users[user]], N=10))

    @app.get("/similar")
    async def similar(item: str) -> Response:
        return listed(*model.similar_items(items[item], N=10, filter_items=[items[item]]))

    @app.post("/predict")
    async def predict(rows: Rows) -> Response:
        return _answer(predictions=model.predict(np.array(rows.data)).tolist())

    return app


@contextmanager
def served(folder: Path, **stored: Any) -> Iterator[int]:
    """The port of a server for `peers` that it fits, or for a fitted `model`.

    That is a scikit-learn one, or implicit's with its `matrix`, `users` and `items`.
    """
    joblib.dump(stored, file := folder / "served.joblib")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        descriptor = listener.fileno()
        with subprocess.Popen(
            [sys.executable, "-m", __name__, file, str(descriptor)], pass_fds=[descriptor]
        ) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.terminate()


if __name__ == "__main__":
    given = joblib.load(sys.argv[1])
    application = fitting_app(given["peers"], Path(sys.argv[1]).parent) if "peers" in given else model_app(given)
    threadpool_limits(1)
    server = uvicorn.Server(uvicorn.Config(application, log_level="error", access_log=False))
    server.run([socket.socket(fileno=int(sys.argv[2]))])
