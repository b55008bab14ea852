import numpy as np
import pandas as pd
import pytest

import corrkit
from corrkit import InputError
from corrkit.testing import check_modality

SRT = """1
00:00:01,000 --> 00:00:02,500
<i>Déjà</i> vu {\\an8}
- two lines

2
00:00:04,000 --> 00:00:05,000
42
"""
VTT = """WEBVTT - a title

NOTE kept

first
00:00:01.000 --> 00:00:02.500 align:start
<v Ann>Hello

NOTE also kept

00:00:04.000 --> 00:00:05.000
42

NOTE the end
"""
BIDS = "onset\tduration\ttrial_type\tcode\n1.0\t1.5\tgo\t007\n4.0\t1.0\tgo\tn/a\n"


@pytest.fixture
def opened(tmp_path):
    def open_(name, text, **options):
        (path := tmp_path / name).write_bytes(text.encode())
        return corrkit.modality_for(name).model_validate(options).open(str(path))

    return open_


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.srt", SRT),
        ("b.srt", "\ufeff" + SRT.replace("\n\n", "\n").replace("\n", "\r\n")),
        ("a.vtt", VTT.replace("00:00:0", "00:0")),
        ("a_events.tsv", BIDS),
        ("a.csv", "Start (ms),End (ms)\n1000,2500\n4000,5000\n"),
        ("labels.txt", "1.000000\t2.500000\tone\n4.000000\t5.000000\ttwo\n"),
    ],
)
def test_a_signal_is_one_during_each_event(opened, tmp_path, name, text):
    signal = opened(name, text)
    assert signal.events["time"].values.tolist() == [1, 4]
    assert signal.events.values.tolist() == [1.5, 1]
    samples = signal.read(-np.inf, np.inf)[:, 0]
    times = [0, 0.99, 1, 1.01, 2.49, 3, 4.5]
    assert samples.sel(time=times, method="nearest").values.tolist() == [0, 0, 0.5, 1, 1, 0, 1]
    check_modality("events", tmp_path / name)


@pytest.mark.parametrize(("name", "text"), [("a.srt", SRT), ("a.vtt", VTT), ("a.tsv", BIDS)])
def test_events_are_saved_on_another_clock_with_all_their_text(opened, tmp_path, name, text):
    events, path = opened(name, text).events, tmp_path / f"moved-{name}"
    corrkit.modality("events").save(path, [events.assign_coords(time=events["time"] + 3600)])
    moved = (
        text.replace("00:00:0", "01:00:0").replace("\n1.0", "\n3601.0").replace("\n4.0", "\n3604.0")
    )
    assert path.read_text("utf-8") == moved


def test_an_events_text_is_never_saved_as_a_formula(opened, tmp_path):
    events = opened("a.srt", "1\n00:00:01,000 --> 00:00:02,000\n=1+1\n").events
    corrkit.modality("events").save(tmp_path / "a.tsv", [events])
    assert (tmp_path / "a.tsv").read_text().split()[-1] == "'=1+1"


def test_subtitles_change_their_format_and_are_cut_at_zero(opened, tmp_path):
    events, save = opened("a.vtt", VTT).events, corrkit.modality("events").save
    assert events["text"].values.tolist() == ["<v Ann>Hello", "42"]
    save(tmp_path / "b.srt", [events.assign_coords(time=events["time"] - 4.5)])
    assert (tmp_path / "b.srt").read_text() == "1\n00:00:00,000 --> 00:00:00,500\n42\n"
    save(tmp_path / "b.csv", [events.assign_coords(text=("time", ["=1+1", "x"]))])
    assert pd.read_csv(tmp_path / "b.csv").values.tolist() == [[1, 1.5, "'=1+1"], [4, 1, "x"]]


def test_each_kind_is_a_channel(opened):
    rows = "".join(f"{3 * n}\t1\t{'go' if n % 2 else 'stop'}\t0.{n}\n" for n in range(6))
    text = "onset\tduration\ttrial_type\tresponse_time\n" + rows
    assert opened("a.tsv", text, rate=50).columns == ["stop", "go"]
    assert opened("a.tsv", text, columns=["go"]).read(0, 99).sum() == 300


@pytest.mark.parametrize("heading", ["", "spike_times\n"])
def test_a_column_of_times_goes_with_what_follows_it(cli, tmp_path, rng, heading):
    onsets, times = np.cumsum(0.3 + rng.exponential(0.7, 60)), np.arange(1500) / 25
    (tmp_path / "spikes.txt").write_text(heading + "".join(f"{t:.4f}\n" for t in onsets))
    bumps = np.exp(-(((times[:, None] - onsets - 0.2) / 0.06) ** 2)).sum(axis=1)
    table = {"time": times, "v": bumps + rng.normal(0, 0.1, 1500)}
    pd.DataFrame(table).to_csv(tmp_path / "v.csv", index=False)
    if heading:
        events = corrkit.modality("table").open(str(tmp_path / "spikes.txt")).events
        np.testing.assert_allclose(events["time"], onsets, atol=1e-4)
        return
    files = tmp_path / "spikes.txt", tmp_path / "v.csv"
    quick = "--workers", 1, "--set", "search.surrogates=199", "--set", "rate=25"
    line = cli("compare", *files, "--out", tmp_path / "out", "--json", *quick).lines[0]
    assert line["found"]
    assert line["lag_ms"] == pytest.approx(200, abs=20)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.srt", SRT.replace("05,000", "03,000"), "subtitle 2 ends before"),
        ("a.srt", SRT.replace("00:00:04,000", "00:00:,000"), "cannot be read"),
        ("a.srt", "1\nHello\n", "no line of times"),
        ("a.txt", "120\n480\n1900\n2200\n", "--time-unit"),
        ("a.tsv", BIDS + "5\t1\tgo\t1\n6\t1\tgo\t1\n9e9\t1\tgo\t1\n", "event 5 lies far"),
        ("a.csv", "time,v\n0,1.5 V\n0.5,2 V\n1.25,1 V\n", "none of its columns"),
    ],
)
def test_what_is_wrong_with_events_is_named(opened, name, text, cause):
    with pytest.raises(InputError, match=cause):
        opened(name, text)
