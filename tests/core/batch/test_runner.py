import csv
import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr

import corrkit
from corrkit.batch import store
from corrkit.batch.inputs import recordings_in
from corrkit.execution import scheduling
from corrkit.execution.cache import Cache
from corrkit_vision.motion import Motion


@pytest.fixture
def place(tmp_path, monkeypatch, video):
    """A working folder that holds a.mp4, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CORRKIT_CACHE", str(tmp_path / "cache"))
    shutil.copy(video, "a.mp4")
    return tmp_path


@pytest.fixture
def decoded(monkeypatch):
    """The ticks for which motion has been extracted, leaving out the one that shows its shape."""
    ticks, extract = [], Motion.extract

    def counting(self, block, clock):
        ticks.extend(
            range(clock.first, clock.first + len(clock)) if clock.first + len(clock) > 1 else []
        )
        return extract(self, block, clock)

    monkeypatch.setattr(Motion, "extract", counting)
    return ticks


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(scheduling, "BLOCK_BYTES", 200_000)


def result_of(folder):
    return xr.open_zarr(f"{folder}/result.zarr", consolidated=False).load()


def rows_of(out):
    with open(f"{out}/summary.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_folder_gives_a_row_for_each_recording_and_names_each_failure(cli, place):
    for name in ("in/one/clip.mp4", "in/two/clip.mp4", "in/.hidden.mp4"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("a.mp4", name)
    Path("in/broken.MOV").write_text("not a video")
    Path("in/notes.txt").write_text("not a recording")
    for _ in range(2):  # the second run must not take the first one's overlays for recordings
        outcome = cli("localize", "in", "--out", "in/out", "--json", "--overlay")
        assert outcome.status == 1
        lines = {line["input"]: line for line in outcome.lines}
        assert sorted(lines) == ["in/broken.MOV", "in/one/clip.mp4", "in/two/clip.mp4"]
    assert lines["in/broken.MOV"] == {
        "input": "in/broken.MOV",
        "error": "in/broken.MOV: not a media file",
    }
    rows = rows_of("in/out")
    assert [(row["found"], row["error"][-5:]) for row in rows] == [
        ("", " file"),
        ("True", ""),
        ("True", ""),
    ]
    assert len({row["output"] for row in rows}) == 3


def test_features_are_reused_until_the_file_or_a_setting_changes(place, decoded):
    corrkit.run("localize", "a.mp4", "out")
    assert len(decoded) == 199
    corrkit.run("sync", "a.mp4", "elsewhere", settings={"measure": "trace"})
    assert len(decoded) == 199
    corrkit.run("localize", "a.mp4", "out", settings={"x.steps.motion.block": 12})
    assert len(decoded) == 2 * 199
    before = os.stat("a.mp4")
    Path("a.mp4").write_bytes(Path("a.mp4").read_bytes())
    os.utime("a.mp4", ns=(before.st_atime_ns, before.st_mtime_ns))
    corrkit.run("localize", "a.mp4", "out")
    assert len(decoded) == 3 * 199


def test_a_finished_result_is_kept_and_a_damaged_one_is_made_again(place):
    (folder,) = corrkit.run("localize", "a.mp4", "out")["output"]
    picture = Path(folder, "heatmap.png")
    written = picture.stat().st_mtime_ns
    corrkit.run("localize", "a.mp4", "out")
    assert picture.stat().st_mtime_ns == written
    picture.unlink()
    corrkit.run("localize", "a.mp4", "out")
    assert picture.exists()


def test_a_recording_that_has_gone_missing_does_not_cost_its_result(place):
    (folder,) = corrkit.run("localize", "a.mp4", "out")["output"]
    Path("a.mp4").rename("b.mp4")
    assert "no such file" in corrkit.run("localize", "a.mp4", "out")["error"][0]
    assert "score" in result_of(folder)


def test_many_blocks_give_what_one_does(place, monkeypatch):
    (whole,) = corrkit.run("localize", "a.mp4", "whole", settings={"window": 40})["output"]
    monkeypatch.setattr(scheduling, "_BLOCK_FRAMES", 23)
    monkeypatch.setattr(scheduling, "BLOCK_BYTES", 700_000)
    monkeypatch.setattr(store, "_CHUNK_VALUES", 5000)
    (cut,) = corrkit.run("localize", "a.mp4", "cut", settings={"window": 40}, cache="other")[
        "output"
    ]
    assert len(list(Path("other").rglob("*.zip"))) >= 10
    assert len(Cache.at("other").entries()) == 2  # the features of x and y, and no scores
    for name, expected in result_of(whole).astype(float).items():
        rounding = 100 * np.finfo(np.float32).eps * float(abs(expected).max())
        np.testing.assert_allclose(
            result_of(cut)[name], expected, rtol=0, atol=rounding, err_msg=name
        )


def test_after_a_full_disk_the_run_goes_on_from_its_finished_blocks(
    place, decoded, small_blocks, monkeypatch
):
    write, room = Cache.store, iter(range(3))

    def filling(*arguments):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Cache, "store", filling)
        assert "no space left" in corrkit.run("localize", "a.mp4", "out", workers=1)["error"][0]
    assert not list(Path("out").glob("*/result.zarr"))
    decoded.clear()
    (resumed,) = corrkit.run("localize", "a.mp4", "out")["output"]
    assert 0 < len(decoded) < 100
    (undisturbed,) = corrkit.run("localize", "a.mp4", "fresh", cache="other")["output"]
    xr.testing.assert_identical(result_of(resumed), result_of(undisturbed))


def test_a_killed_run_ends_with_the_same_results(place):
    names = [shutil.copy("a.mp4", f"{index}.mp4") for index in range(3)]
    command = [sys.executable, "-m", "corrkit", "localize", *names, "--out", "out", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.kill()
    (undisturbed,) = corrkit.run("localize", "a.mp4", "fresh", cache="other")["output"]
    for folder in corrkit.run("localize", names, "out")["output"]:
        xr.testing.assert_identical(result_of(folder), result_of(undisturbed))


def test_two_runs_into_one_folder_leave_it_whole(place):
    shutil.copy("a.mp4", "b.mp4")
    with ThreadPoolExecutor(2) as pool:
        tables = list(
            pool.map(
                lambda names: corrkit.run("localize", names, "out"),
                [["a.mp4", "b.mp4"], ["b.mp4", "a.mp4"]],
            )
        )
    assert all(table["found"].all() for table in tables)
    assert [row["input"] for row in rows_of("out")] == ["a.mp4", "b.mp4"]


@pytest.mark.parametrize("name", ["summary.csv", "report.html"])
def test_a_users_file_in_the_output_folder_is_never_overwritten(cli, place, name):
    Path(name).write_text("mine")
    outcome = cli("localize", "a.mp4", "--out", ".")
    assert (outcome.status, Path(name).read_text()) == (2, "mine")
    assert name in outcome.err


def test_a_users_file_among_the_results_is_never_overwritten(place):
    Path("a.mp4").rename("later.mp4")
    corrkit.run("localize", "a.mp4", "out")
    (folder,) = Path("out").glob("a-*")
    (folder / "heatmap.png").write_text("mine")
    Path("later.mp4").rename("a.mp4")
    assert "is not corrkit's" in corrkit.run("localize", "a.mp4", "out")["error"][0]
    assert (folder / "heatmap.png").read_text() == "mine"


def test_names_stay_text_in_the_table(place):
    names = ["=1+1.mp4", '<img src=x onerror="alert(1)">.mp4']
    shutil.copy("a.mp4", names[1])
    corrkit.run("localize", names, "out")
    assert [row["input"] for row in rows_of("out")] == [names[1], "'=1+1.mp4"]
    assert "<img" not in Path("out/report.html").read_text()


def test_a_dry_run_lists_the_work_and_writes_no_results(cli, place):
    outcome = cli("localize", "a.mp4", "gone.mp4", "--out", "out", "--dry-run", "--json")
    work, missing = outcome.lines
    assert (work["status"], missing["status"]) == ("to do", "no such file")
    assert not Path("out").exists()
    corrkit.run("localize", "a.mp4", "out")
    cached = sum(size for _, size, _ in Cache.at().entries())
    assert work["cache_bytes"] == pytest.approx(cached, rel=0.3)
    assert "a.mp4: finished" in cli("localize", "a.mp4", "--out", "out", "--dry-run").out


def test_the_cache_shows_its_size_and_clears_only_its_own(cli, place):
    corrkit.run("localize", "a.mp4", "out")
    Path("cache/features/mine.txt").write_text("mine")
    assert "kB" in cli("cache").out
    cli("cache", "--clear")
    assert "holds 0 bytes" in cli("cache").out
    assert Path("cache/features/mine.txt").exists()


def test_the_cache_drops_its_oldest_entries_beyond_its_limit(place, monkeypatch):
    corrkit.run("localize", "a.mp4", "out")
    cache = Cache.at()
    _, largest = sorted(cache.entries(), key=lambda entry: entry[1])
    os.utime(f"{largest[2]}/used", (0, 0))
    monkeypatch.setenv("CORRKIT_CACHE_GB", "0.000001")
    cache.trim()
    assert [path for _, _, path in cache.entries()] not in ([], [largest[2]])


def test_a_cache_cleared_in_mid_run_is_filled_again(place, small_blocks):
    job = corrkit.Job(corrkit.load_recipe("localize"), "a.mp4", place)
    before = job.x.compute()
    job.cache.clear()
    xr.testing.assert_identical(job.x.compute(), before)


@pytest.mark.parametrize(
    "wrong",
    [
        ["--set", "window"],
        ["--set", "windw=2s"],
        ["--recipe", "nope"],
        ["--scheduler", "thread"],
        ["--workers", "0"],
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(cli, place, wrong):
    outcome = cli("localize", "a.mp4", "--out", "out", *wrong)
    assert (outcome.status, len(outcome.err.splitlines())) == (2, 1)


def test_a_class_that_is_defined_again_never_meets_its_old_result(place):
    def head(constant):
        class Constant(corrkit.Head):
            name = "constant"
            value: ClassVar[int] = constant

            def answer(self, job):
                return corrkit.Answer("", {"value": self.value})

        return {"measure": "trace", "head": Constant()}

    assert [corrkit.run(head(value), "a.mp4", "out")["value"][0] for value in (1, 2)] == [1, 2]


def test_linked_folders_are_searched_once_and_earlier_tables_not_at_all(place):
    for name in ("in/.corrkit/lock", "in/summary.csv", "elsewhere/b.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("in/link").symlink_to(place / "elsewhere")
    Path("elsewhere/back").symlink_to(place / "in")
    assert recordings_in("in", {".csv"}, "out") == ["in/link/b.csv"]


def test_wildcards_that_the_shell_left_are_expanded(cli, place):
    Path("[takes]").mkdir()
    for name in ("[takes]/1.mp4", "[takes]/2.mp4", "[takes]/.3.mp4", "b?.mp4", "bb.mp4"):
        Path(name).touch()
    lines = cli("sync", "[takes]/*.mp4", "b?.mp4", "*.mov", "--out", "out", "--json").lines
    assert [line["input"] for line in lines] == [
        "[takes]/1.mp4",
        "[takes]/2.mp4",
        "b?.mp4",
        "*.mov",
    ]
