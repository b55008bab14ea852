"""The metrics against their formulas, and fixations as people save them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from corrkit import InputError
from corrkit_gaze.evaluation import clip_summary, frame_metrics, overall_summary
from corrkit_gaze.fixations import Fixations, read_fixations
from corrkit_gaze.metrics import cc, nss, sauc

VIDEO = SimpleNamespace(start=0.0, stop=8.0, rate=25.0)


@given(seed=st.integers(0, 999), levels=st.sampled_from([2, 5, 1000]), count=st.integers(1, 30))
def test_metrics_follow_their_formulas(seed, levels, count):
    rng = np.random.default_rng(seed)
    image, density = rng.integers(levels, size=(6, 9)) / levels, rng.random((6, 9))
    here, there = rng.integers(54, size=count), rng.integers(54, size=40)
    fixations, negatives = (np.bincount(at, minlength=54).reshape(6, 9) for at in (here, there))
    a, b = image.flat[here], image.flat[there]
    assert nss(image, fixations) == pytest.approx((a.mean() - image.mean()) / image.std())
    assert cc(image, density) == pytest.approx(np.corrcoef(image.flat, density.flat)[0, 1])
    wins = np.mean((a[:, None] > b) + 0.5 * (a[:, None] == b))
    assert sauc(image, fixations, negatives) == pytest.approx(wins)


def test_a_constant_map_scores_chance_and_an_empty_frame_nothing(rng):
    flat, some, none = np.full((7, 9), 0.1), rng.integers(3, size=(7, 9)), np.zeros((7, 9))
    assert (nss(flat, some), cc(flat, some), sauc(flat, some, some[::-1])) == (0, 0, 0.5)
    assert np.isnan([nss(some, none), cc(some, none), sauc(some, none, some)]).all()


def looking(*rows):
    return Fixations(*np.array(rows, float).T)


def test_frames_meet_their_own_fixations_and_the_chosen_negatives():
    values = np.zeros((4, 32, 64), np.float32)
    values[:2, :, :32] = values[2:, :, 32:] = 1
    maps = xr.DataArray(values, {"time": [0.0, 1, 2, 3]}, ("time", "y", "x"))
    fixations = looking((0, 1, 0.2, 0.5), (2, 4, 0.8, 0.5))
    alone = frame_metrics(maps, fixations)
    assert alone.index.tolist() == [0, 2, 3]
    assert alone["sauc"].tolist() == [1, 1, 1]
    assert alone["nss"].to_numpy() == pytest.approx(1, abs=0.01)
    assert frame_metrics(maps, fixations, [looking((0, 1, 0.9, 0.1))])["sauc"].tolist() == [
        1,
        0.5,
        0.5,
    ]


def test_intervals_resample_clips_and_stretches(rng):
    clips = pd.DataFrame(rng.normal(size=(100, 3)), columns=["sauc", "cc", "nss"])
    overall = overall_summary(clips)
    assert overall["nss"] == pytest.approx(clips["nss"].mean(), abs=1e-4)
    width = overall["nss_high"] - overall["nss_low"]
    assert width == pytest.approx(2 * 1.96 * clips["nss"].sem(), rel=0.1)
    # Frames that repeat for two seconds say no more than one of them does.
    frames = clips.loc[clips.index.repeat(32)].set_axis(np.arange(3200) / 16)
    assert clip_summary(frames) == pytest.approx(overall)
    assert np.isnan(overall_summary(clips[:1])["nss_low"])


@pytest.mark.parametrize(
    "text",
    [
        "start,end,x,y\n1,2,0.25,0.5\n",
        "\ufeffViewer, Start, End, X, Y\r\nann, 1, 2, 0.25, 0.5\r\n\r\n",
        "start;end;x;y\n1;2;0,25;0,5\n",
        "y\tx\tend\tstart\n0.5\t0.25\t2\t1\n",
        "start,end,x,y\n1,2,0.25,0.5,\n",
        "start,end,x,y\n1,2,0.25,0.5\n2,3,,\n3,4,1.2,0.5\n",
        "viewer,start,end,x,y\nRen\udce9,1,2,0.25,0.5\n",  # in Latin-1
    ],
)
def test_tables_as_they_are_saved(tmp_path, text):
    (file := tmp_path / "f.csv").write_bytes(text.encode(errors="surrogateescape"))
    found = read_fixations(file, VIDEO)
    assert np.array([found.start, found.end, found.x, found.y]).T.tolist() == [[1, 2, 0.25, 0.5]]


def test_a_gaze_sample_lasts_a_frame(tmp_path):
    (file := tmp_path / "f.csv").write_text("time,x,y\n1,1,1\n")
    found = read_fixations(file, VIDEO)
    assert [found.during(t, t).counts((2, 2))[1, 1] for t in (0.98, 1.02, 1.06)] == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end,x,y\n1,2,320,200\n", "not pixels"),
        ("start,end,x,y\n0,7200,0.5,0.5\n", "must be seconds"),
        ("start,end,x,y\n3,0.2,0.5,0.5\n", "ends before"),
        ("start,end,x,y\n20,21,0.5,0.5\n", "no fixation lies"),
        ("start,end,x,y\n", "no fixation lies"),
        ("start,end,x,y\n1,2,left,0.5\n", "line 2: 'left' under x"),
        ("a,x,y\n1,2,3\n", "the columns must be"),
        ("\n", "needs the columns x, y"),
    ],
)
def test_a_bad_table_is_named_with_its_cause(tmp_path, text, cause):
    (file := tmp_path / "f.csv").write_text(text)
    with pytest.raises(InputError, match=f"f.csv: .*{cause}"):
        read_fixations(file, VIDEO)
