"""A real scheduler and two worker processes on loopback, which can't read any workspace."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lfstudio import Project
from lfstudio.core.errors import InputError, LFError, ServiceError

distributed = pytest.importorskip("distributed")

# File permissions don't bind root, so the workers' own audit hook denies access.
ACCESS_GUARD = """
import os, sys

def deny_access(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "sqlite3.connect"):
        path = os.fsdecode(arguments[0]) if not isinstance(arguments[0], int | None) else ""
        if path.startswith({tests!r}) and not path.startswith({shared!r}):
            raise PermissionError(13, "Permission denied", path)

sys.addaudithook(deny_access)
"""

USER_LF = """
import os, time
from pathlib import Path

from snorkel.labeling import labeling_function

from .intents import Intent

WORDS = Path(__file__).with_name("words.txt").read_text().split()

@labeling_function()
def by_phone(x):
    if (flag := os.environ.get("STALL_FLAG")) and Path(flag).exists():
        Path(f"{flag}.seen").touch()
        time.sleep(600)
    return Intent(1) if x.channel == "phone" and any(w in x.text for w in WORDS) else -1
"""


@dataclass
class DaskCluster:
    address: str
    shared: Path
    workers: list


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    access_guard = ACCESS_GUARD.format(
        tests=str(tmp_path_factory.getbasetemp()), shared=str(shared)
    )
    (shared / "access_guard.py").write_text(access_guard)
    processes = []

    def start_process(*arguments, **environment):
        loopback_options = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        command = [sys.executable, "-m", "dask", *arguments, *loopback_options]
        processes.append(subprocess.Popen(command, cwd=shared, env=os.environ | environment))

    try:
        start_process("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        wait_until(lambda: b"}" in b"".join(map(Path.read_bytes, shared.glob("scheduler.json"))))
        address = json.loads((shared / "scheduler.json").read_text())["address"]
        worker = ["worker", address, "--no-nanny", "--preload", "access_guard.py"]
        worker += ["--local-directory", str(shared / "temporary")]
        start_process(*worker, "--nthreads", "2")
        start_process(*worker, "--nthreads", "1", STALL_FLAG=str(shared / "stall"))
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=300)
        yield DaskCluster(address, shared, processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def messages(gold):
    frame = gold[["id", "text"]].iloc[::3].reset_index(drop=True)
    return frame.assign(
        channel=["phone", "chat", "mail"] * (len(frame) // 3) + ["chat"] * (len(frame) % 3)
    )


@pytest.fixture(scope="module")
def source(cluster, messages):
    directory = cluster.shared / "messages"
    directory.mkdir()
    for number in range(6):
        messages.iloc[number::6].to_parquet(directory / f"part-{number}.parquet", index=False)
    return directory


def read_rows(directory):
    records = pq.read_table(directory).to_pylist(maps_as_pydicts="strict")
    return sorted(records, key=lambda row: row["id"])


def export_rows(project):
    project.export(project.paths.workspace / "labels.parquet")
    return read_rows(project.paths.workspace / "labels.parquet")


def create_small_project(directory):
    """The reference set is smaller than the corpus, as at ten million messages."""
    project = Project("shop", directory)
    project.paths.settings.parent.mkdir(parents=True)
    project.paths.settings.write_text("reference_size = 150\n")
    return project


def test_workers_cannot_read_the_workspace(cluster, project):
    with distributed.Client(cluster.address) as client, pytest.raises(PermissionError):
        client.submit(project.paths.settings.read_text).result()


def test_run_matches_single_machine(cluster, source, messages, gold, cli, tmp_path):
    examples = tmp_path / "examples.csv"
    gold[gold.label != "other"].groupby("label").head(4).to_csv(examples, index=False)
    local, distributed_project = (
        create_small_project(tmp_path / "local"),
        create_small_project(tmp_path),
    )
    local.run(messages, examples=examples)
    out = cluster.shared / "run"
    result = cli.run_json(
        "run", "shop", source, "--examples", examples, "--scheduler", cluster.address, "--out", out
    )
    assert result["applied"]["rows"] == len(messages)
    assert 150 <= result["imported"]["messages"] < 200
    assert read_rows(out) == export_rows(local)
    with local.open() as one, distributed_project.open() as other:
        assert one.files == other.files


def test_classifier_matches_single_machine(cluster, source, messages, project, cli, tmp_path):
    project.train()
    strict = project.predict_to(messages, tmp_path / "local.parquet", threshold=0.99)
    assert strict.abstained_count > project.predict(messages).intent.isna().sum()
    out = cluster.shared / "predicted"
    cli("predict", "shop", source, out, "--threshold", 0.99, "--scheduler", cluster.address)
    assert read_rows(out) == read_rows(tmp_path / "local.parquet")


def test_lf_error_reaches_the_client(cluster, source, project):
    (project.paths.modules / "own.py").write_text(
        USER_LF.replace('x.channel == "phone"', 'x.get("channel") and 1 / 0')
    )
    (project.paths.modules / "words.txt").write_text("order")
    with pytest.raises(LFError, match=r"own\.by_phone.*ZeroDivisionError"):
        project.apply(source, cluster.shared / "failed", scheduler=cluster.address)


def test_output_unreachable_by_workers_is_rejected(cluster, source, project, tmp_path):
    with pytest.raises(InputError, match="every worker must reach it"):
        project.apply(source, tmp_path / "labels", scheduler=cluster.address)


def test_address_without_scheduler_is_reported(source, project, tmp_path, monkeypatch):
    monkeypatch.setattr("lfstudio.integrations.dask._CONNECT_TIMEOUT", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        for address in (
            f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}",
            "",
            "nonsense://",
        ):
            with pytest.raises(ServiceError, match="no Dask scheduler"):
                project.apply(source, tmp_path / "labels", scheduler=address)


def test_killed_worker_changes_no_label(cluster, source, messages, gold, tmp_path):
    project = create_small_project(tmp_path)
    project.run(messages, examples=gold[gold.label != "other"].groupby("label").head(4))
    before = export_rows(project)
    (project.paths.modules / "own.py").write_text(USER_LF)
    (project.paths.modules / "words.txt").write_text("order my")
    expected = export_rows(project)
    assert expected != before

    project.apply(source, cluster.shared / "complete", scheduler=cluster.address)
    assert read_rows(cluster.shared / "complete") == expected

    (cluster.shared / "stall").touch()
    with ThreadPoolExecutor() as threads:
        out = cluster.shared / "killed"
        job = threads.submit(project.apply, source, out, scheduler=cluster.address)
        wait_until(lambda: (cluster.shared / "stall.seen").exists() or job.done())
        assert not job.done(), job.result()
        cluster.workers[1].kill()
        assert job.result().row_count == len(messages)
    assert read_rows(out) == expected
