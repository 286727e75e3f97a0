"""The studio's and the prediction service's requests, against the real servers."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from benchmarks.speed.context import QUESTION, add_keyword
from benchmarks.timing import Measurement
from tests.support.studio import StudioClient, run_service, run_studio

_PROJECT = "projects/bank"
_RULE = {"kind": "keyword", "intent": 1, "phrases": ["new card"]}


class MonitoredServer:
    """A server, and its largest resident memory so far, sampled 20 times a second."""

    def __init__(self, server: StudioClient) -> None:
        self.server = server
        self.response_body: Any = None
        self._peak_bytes = 0
        threading.Thread(target=self._sample_memory, daemon=True).start()
        server.http.get("workspace")  # any response means that it has started

    def time_request(self, method: str, path: str, **request: Any) -> Measurement:
        """One request and, if it starts a job, the wait for the job's end."""
        start = time.perf_counter()
        response = self.server.http.request(method, path, **request).raise_for_status()
        self.response_body = response.json() if "json" in response.headers["content-type"] else None
        is_job = isinstance(self.response_body, dict) and "ended" in self.response_body
        if is_job and (error := self.server.wait_for_job(self.response_body)["error"]):
            raise RuntimeError(f"{path} failed: {error}")
        return Measurement(time.perf_counter() - start, self._peak_bytes / 1e9)

    def time_get(self, path: str) -> Measurement:
        return self.time_request("GET", f"{_PROJECT}/{path}")

    def time_post(self, path: str, /, **body: Any) -> Measurement:
        return self.time_request("POST", f"{_PROJECT}/{path}", json=body)

    def _sample_memory(self) -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.server.process.pid)
            while not self.server.http.is_closed:
                self._peak_bytes = max(self._peak_bytes, process.memory_info().rss)
                time.sleep(0.05)


def measure_web(directory: Path) -> Iterator[tuple[str, Measurement]]:
    with run_studio(directory) as server:
        yield from _measure_studio(MonitoredServer(server), directory)
    with run_service(directory, "bank") as server:
        web = MonitoredServer(server)
        texts = pd.read_csv(directory / "new.csv", nrows=1_000).text.tolist()
        yield "serve: predict one", web.time_request("POST", "predict", json={"text": QUESTION})
        yield (
            f"serve: predict {len(texts):,}",
            web.time_request("POST", "predict", json={"texts": texts}),
        )
        yield "serve: suggest", web.time_request("POST", "suggest", json={"text": "my card has"})


def _measure_studio(web: MonitoredServer, directory: Path) -> Iterator[tuple[str, Measurement]]:
    with (directory / "messages.csv").open("rb") as file:
        yield "upload", web.time_request("POST", "uploads?name=messages.csv", content=file)
    yield "first run", web.time_post("run", messages=web.response_body["id"])
    for page in ("pulse", "intents", "map", "rules", "analysis", "history", "review"):
        yield page, web.time_get(page)
    for title in ("first preview", "second preview"):
        yield title, web.time_post("rules/preview", rule=_RULE)
    yield "search", web.time_post("search", words="refund")
    yield "messages behind a figure", web.time_post("messages", selection={"figure": "conflicts"})
    yield "explain", web.time_post("explain", text=QUESTION)
    add_keyword(directory / "labeling_functions/bank")
    yield "label after an edit", web.time_post("label")
    yield "diff", web.time_get("diff?first=1&second=2")
    revision = web.server.get(f"{_PROJECT}/rules")["revisions"]["1"]
    yield "save a rule", web.time_post("rules/save", rule=_RULE, revision=revision)
    yield "export", web.time_get("labels.parquet")
    yield "report", web.time_get("report.html")
    yield "train", web.time_post("train")
