import json
import os
from dataclasses import dataclass

import dask
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from corrkit.cli.app import main
from corrkit_demo.scene import Scene

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CORRKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def scene():
    return Scene(seconds=8, width=320, height=180)


@pytest.fixture(scope="session")
def video(scene, tmp_path_factory):
    """The scene as an MP4 file with its sound."""
    return scene.save(tmp_path_factory.mktemp("media") / "scene.mp4")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def no_compute():
    """A context in which dask refuses to compute."""

    def refuse(*_, **__):
        raise AssertionError("dask computed")

    return lambda: dask.config.set(scheduler=refuse)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process, whose allocator and collector it must leave alone."""
    monkeypatch.setattr("corrkit.execution.process.tune_process", lambda: None)

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code, *capsys.readouterr())

    return call
