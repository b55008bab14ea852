"""Processes, a dask cluster and S3, all on this machine's loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
import time

import dask
import distributed
import pytest
import s3fs
import xarray as xr
from moto.server import ThreadedMotoServer

import corrkit
from corrkit.execution import fingerprints
from corrkit_demo.scene import Scene
from tests.core.batch.test_runner import result_of


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """One recording of several blocks, and four that go to the workers whole."""
    folder = tmp_path_factory.mktemp("recordings")
    Scene(seconds=30, width=160, height=90).save(folder / "long.mp4")
    short = Scene(seconds=4, width=160, height=90).save(folder / "0.mp4")
    for index in range(1, 4):
        shutil.copy(short, folder / f"{index}.mp4")
    return folder


@pytest.fixture(scope="module")
def on_threads(recordings, tmp_path_factory):
    return corrkit.run("localize", recordings, tmp_path_factory.mktemp("out"), scheduler="threads")


@contextlib.contextmanager
def running_cluster(elsewhere, workers):
    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", address.rpartition(":")[2]]]
    commands += [["worker", address, "--nthreads", "1", "--no-nanny"]] * workers
    started = [
        subprocess.Popen([*dask, *c, *quiet], cwd=elsewhere, stderr=subprocess.DEVNULL)
        for c in commands
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, started[0]
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("workers"), 2) as (address, _):
        yield address


def assert_same(table, expected):
    assert table["error"].isna().all(), table["error"].tolist()
    own = ["input", "output", "q_value"]  # a q-value depends on the other rows of its run
    assert table.drop(columns=own).equals(expected.drop(columns=own))
    for ours, theirs in zip(table["output"], expected["output"], strict=True):
        xr.testing.assert_identical(result_of(ours), result_of(theirs))


def test_processes_agree_with_threads(recordings, on_threads, tmp_path):
    table = corrkit.run(
        "localize", recordings, tmp_path, scheduler="processes", workers=2, cache=tmp_path / "cache"
    )
    assert_same(table, on_threads)


def test_a_cluster_agrees_with_threads(recordings, on_threads, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(recordings)
    assert_same(corrkit.run("localize", ".", tmp_path, scheduler=cluster), on_threads)


def test_a_worker_that_lacks_a_plugin_is_named(recordings, cluster, tmp_path, monkeypatch):
    (tmp_path / "rare_plugin.py").write_text(
        "import corrkit\nclass Rare(corrkit.CorrespondenceMeasure):\n    def score(*_): ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    recipe = {"extends": "localize", "measure": __import__("rare_plugin").Rare()}
    with (
        distributed.Client(cluster),
        pytest.raises(corrkit.UsageError, match=r"127\.0\.0\.1:\d+ lacks rare_plugin"),
    ):
        corrkit.run(recipe, recordings, tmp_path / "out")


def test_a_recording_that_kills_its_worker_fails_alone(recordings, tmp_path):
    class Fragile(corrkit.Head):
        name = "fragile"

        def answer(self, job):
            if job.source.endswith("2.mp4"):
                os._exit(9)
            return corrkit.Answer("fine", {})

    recipe = {"measure": "trace", "head": Fragile()}
    names = [recordings / f"{index}.mp4" for index in range(4)]
    errors = corrkit.run(recipe, names, tmp_path, scheduler="processes", workers=1)["error"]
    assert errors.notna().tolist() == [False, False, True, False]
    assert "worker died" in errors[2]


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    store = s3fs.S3FileSystem(use_listings_cache=False)
    store.mkdir("archive")
    yield store
    server.stop()


def test_inputs_results_and_cache_on_s3(bucket, recordings, on_threads):
    bucket.put_file(recordings / "0.mp4", "archive/in/0.mp4")
    call = {"inputs": "s3://archive/in", "out": "s3://archive/out", "cache": "s3://archive/cache"}
    table = corrkit.run("localize", **call)
    assert table["input"].tolist() == ["s3://archive/in/0.mp4"]
    assert_same(table, on_threads[:1])
    assert b"s3://archive/in/0.mp4" in bucket.cat_file("archive/out/summary.csv")

    cache = corrkit.Cache.at(call["cache"])
    assert len(cache.entries()) == 2
    cache.clear()
    assert_same(corrkit.run("localize", **call), on_threads[:1])
    assert not cache.entries()
    bucket.put_file(recordings / "long.mp4", "archive/in/0.mp4")
    assert_same(corrkit.run("localize", **call), on_threads[4:].reset_index(drop=True))


@pytest.mark.parametrize("count", [1, 5], ids=["by blocks", "whole"])
def test_a_lost_scheduler_is_named_and_the_run_can_go_on(tmp_path, count):
    class Waiting(corrkit.Head):
        name = "waiting"

        def answer(self, job):
            def wait():
                while not (tmp_path / "lost").exists():
                    (tmp_path / "begun").touch()
                    time.sleep(0.02)

            dask.delayed(wait)().compute()
            return corrkit.Answer("fine", {})

    def lose_it():
        while not (tmp_path / "begun").exists():
            time.sleep(0.02)
        scheduler.kill()

    names = [tmp_path / f"{index}.csv" for index in range(count)]
    for name in names:
        name.write_text("time,a")
    call = {"measure": "trace", "head": Waiting()}, names, tmp_path / "out"
    with running_cluster(tmp_path, 1) as (address, scheduler):
        threading.Thread(target=lose_it, daemon=True).start()
        errors = corrkit.run(*call, scheduler=address)["error"]
    (tmp_path / "lost").touch()
    assert errors.str.contains(r"the dask scheduler at tcp://127.0.0.1:\d+ was lost").all()
    assert corrkit.run(*call, workers=1)["answer"].tolist() == ["fine"] * count


def test_a_worker_ends_when_its_parent_has_gone():
    start = "import sys, time; from corrkit.execution.workers import _start_worker as s; "
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        code = f"{start}s({parent.pid}); time.sleep(0.3); print(flush=True); time.sleep(60)"
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as worker:
            assert worker.stdout.readline()  # though os.getppid() is another, as on Windows
            parent.kill()
            assert worker.wait(30) == 1


def test_a_worker_that_runs_other_code_is_refused(recordings, cluster, tmp_path, monkeypatch):
    real = fingerprints._package_digest
    monkeypatch.setattr(
        fingerprints,
        "_package_digest",
        lambda name, *more: "newer" if name == "corrkit_hsic" else real(name, *more),
    )
    with pytest.raises(corrkit.UsageError, match=r"\d+ runs another version of corrkit_hsic"):
        corrkit.run("localize", recordings, tmp_path, scheduler=cluster)

    # One that joins after the start refuses each task, so that nothing of its making is kept.
    monkeypatch.setattr(distributed.Client, "run", lambda *_: {})
    for inputs in recordings / "long.mp4", sorted(recordings.glob("?.mp4")):
        errors = corrkit.run("localize", inputs, tmp_path, scheduler=cluster)["error"]
        assert errors.str.contains("another version of corrkit_hsic").all()
    assert not list(tmp_path.rglob("*.zip"))
