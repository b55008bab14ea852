"""Tables as instruments write them. Each test knows the true time of every row."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corrkit
from corrkit import InputError
from tests.benchmarks import fuzz_tables

NOON = pd.Timestamp("2024-03-14 12:00", tz="UTC").timestamp()
ROWS = np.arange(600)
NOISE = np.random.default_rng(1).normal(size=6000).round(4)
SMOOTH = np.sin(np.arange(6000) / 9).round(4)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("instruments"), iter(range(10**6))

    def open_(table, above="", **options):
        text = table if isinstance(table, str) else pd.DataFrame(table).to_csv(index=False)
        (path := folder / f"{next(names)}.csv").write_text(above + text, "utf-8")
        return corrkit.modality("table", **options).open(str(path))

    return open_


def whole(signal):
    return signal.read(-np.inf, np.inf)


def assert_reads(signal, times, values, within=1e-5):
    samples = whole(signal)
    assert samples["channel"].values.tolist() == ["v"]
    np.testing.assert_allclose(samples["time"], times, rtol=0, atol=within)
    np.testing.assert_allclose(samples[:, 0], values, rtol=1e-9)


def dates(seconds, form=None):
    moments = pd.to_datetime(np.round(1e6 * np.asarray(seconds)).astype(int), unit="us")
    return moments.strftime(form) if form else moments


KEPT = np.delete(np.arange(2000), [77, 300, 301, *range(900, 905), 1500])


@pytest.mark.parametrize(
    "counters",
    [
        {"PacketCounter": KEPT + 5},
        {"foo": KEPT % 16},
        {"foo": KEPT % 250 + 1},
        {"foo": (KEPT + 65_000) % 65_536},
        {"foo": (KEPT + 128) % 256 - 128},
        {"foo": 10**6 - KEPT},
        {"foo": (2 * KEPT) % 256},
        {"SampleTimeFine": (2**32 - 10**6 + KEPT * 16_667) % 2**32},
        {"Frame": KEPT // 10 + 1, "Sub Frame": KEPT % 10},
        {"p": KEPT // 4, "q": KEPT % 4},
        {"nSeq": KEPT % 4, "long": KEPT},
        {"foo": np.where(KEPT == 1000, 31_337, KEPT)},
    ],
)
def test_a_counter_is_no_reading_and_its_skips_are_gaps(opened, counters):
    signal = opened({**counters, "v": NOISE[KEPT]}, rate=100)
    assert_reads(signal, KEPT / 100, NOISE[KEPT])
    assert set(signal.passed_over) <= set(counters)


def test_packets_that_come_twice_or_out_of_turn_find_their_place(opened):
    order = [*range(50), 49, *range(50, 100), 101, 100, *range(102, 600)]
    assert_reads(opened({"seq": order, "v": NOISE[order]}, rate=50), ROWS / 50, NOISE[:600])


def test_a_count_within_each_trial_is_no_loss(opened):
    count = np.concatenate([np.arange(n) for n in (100, 230, 70, 200)])
    assert_reads(opened({"n": count, "v": NOISE[:600]}, rate=50), ROWS / 50, NOISE[:600])


def test_whole_numbers_that_do_not_count_are_readings(opened, rng):
    table = {
        "stimulus": ROWS // 50 % 2,
        "level": ROWS // 150,
        "steps": np.cumsum(rng.random(600) < 0.3),
        "count": rng.poisson(3, 600),
        "triangle": abs(ROWS % 40 - 20),
        "reaction time": rng.random(600),
    }
    assert opened(table, rate=5).columns == list(table)


@pytest.mark.parametrize(
    ("above", "start", "zoned"),
    [
        ("// Update Rate: 50.0Hz\n// Start Time: Unknown\n", 0, None),
        ('# {"sampling rate": 50, "date": "2024-3-14", "time": "12:0:0.0"}\n', NOON, False),
        ("Baud rate: 9600\nHeart rate: 61\nfs = 0.05 kHz\n\n", 0, None),
        ("Sampling interval (ms),20\nStart time,2024-03-14T13:00:00+01:00\n", NOON, True),
        ("Interval=\t0.02 s\nStart: 1710417600000\n", NOON, True),
        ("Rate,50\nStart Date,14/03/2024\nStart Time,08:00:00\nTime zone,UTC-4\n", NOON, True),
        ("# Recording started at 14 Mar 2024 21:00:00 JST\n# sampled at 50 Hz\n", NOON, True),
        ("Device,Rate,Start\nX1,50,2024-03-14 12:00:00\n\n", NOON, False),
        ("-- date format M/d/yyyy at 50 Hz --\nStart Time 12:00:00\nStart Date 3/14/2024\n"
         "Download Time 15:00:00\nDownload Date 3/20/2024\n-----\n", NOON, False),
        ("** DATE: Thu Mar 14 12:00:00 2024\n20 msec/sample\n\n", NOON, False),
        ("FREQUENCY\t50\nStart time: 10:00:01.5\n\n", 36_001.5, None),
        ("# sample_rate_hz=50\n# Start (ms): 2500\n# Notch: 60 Hz\n", 2.5, None),
        ("% junk\n" * 900 + "%Sample Rate = 50 Hz\n", 0, None),
    ],
)  # fmt: skip
def test_a_stated_rate_and_start_are_used(opened, above, start, zoned):
    signal = opened({"v": NOISE[:600]}, above)
    assert_reads(signal, start + ROWS / 50, NOISE[:600])
    assert signal.zoned is zoned


@pytest.mark.parametrize("start", [f"{NOON:.6f}", "2024-03-14 12:00:00"])
@pytest.mark.parametrize("width", [1, 3])
def test_the_first_rows_may_be_the_start_and_the_rate(opened, start, width):
    rows = [
        [start] * width,
        ["32.000000"] * width,
        *NOISE[: 600 * width].reshape(600, -1).astype(str),
    ]
    samples = whole(opened("".join(", ".join(row) + "\n" for row in rows)))
    np.testing.assert_allclose(samples["time"], NOON + ROWS / 32, rtol=0, atol=1e-5)
    np.testing.assert_allclose(samples.data.ravel(), NOISE[: 600 * width])


def test_settings_above_a_table_with_no_headings_are_no_headings(opened):
    rows = csv(at=dates(TRUE + 3600), v=NOISE[:600]).partition("\n")[2]
    signal = opened(rows, "Device,X1\nTime Zone,GMT +01:00\n\n")
    assert (signal.columns, signal.start, signal.zoned) == (["2"], NOON, True)


def test_an_option_for_the_other_file_does_no_harm(opened):
    signal = opened({"time (ms)": 1000 * TIMES, "v": NOISE[:600]}, time_unit="s", pivot="k")
    assert_reads(signal, TIMES, NOISE[:600])


def test_a_rising_temperature_is_no_clock(opened):
    warming = 20 + ROWS / 50 + NOISE[:600] / 5
    assert opened({"time": TIMES, "T": warming}).columns == ["T"]
    assert opened({"T": warming, "v": NOISE[:600]}, rate=2).columns == ["T", "v"]


def test_a_rate_does_not_hide_dates_that_are_in_doubt(opened):
    with pytest.raises(InputError, match="--timezone"):
        opened({"Time (CST)": dates(TRUE), "v": NOISE[:600]}, rate=2)


def test_a_heading_may_state_the_rate(opened):
    assert opened({"ECG (250 Hz)": NOISE[:600]}).rate == 250
    with pytest.raises(InputError, match="pass --rate"):
        opened({"Power (10 Hz)": NOISE[:600]})


TIMES = ROWS / 2
TRUE = NOON + TIMES


@pytest.mark.parametrize(
    ("clock", "above", "times", "zoned"),
    [
        ({"Time [hrs]": TIMES / 3600}, "", TIMES, None),
        ({"elapsedTimeMillis": TIMES * 1000}, "", TIMES, None),
        ({"Zeit/min": TIMES / 60}, "", TIMES, None),
        ({"time": TIMES / 60}, "# time unit: minutes\n", TIMES, None),
        ({"time": TIMES * 1000}, "# sample rate: 2 Hz\n", TIMES, None),
        ({"time": ROWS}, "# sample rate: 2 Hz\n", TIMES, None),
        ({"time": TIMES}, "Start,2024-03-14 12:00:00 UTC\n", TRUE, True),
        ({"minutes since 2024-03-14 12:00": TIMES / 60}, "", TRUE, False),
        ({"micros": (2**32 - 10**8 + TIMES * 1e6) % 2**32}, "", TIMES + 2**32 / 1e6 - 100, None),
        ({"Time (UTC+05:30)": dates(TRUE + 19_800)}, "", TRUE, True),
        ({"time_utc": dates(TRUE)}, "", TRUE, True),
        ({"Time (CET)": dates(TRUE + 3600)}, "", TRUE, True),
        ({"Time [America/New_York]": dates(TRUE - 4 * 3600)}, "", TRUE, True),
        ({"Time": dates(TRUE + 3600)}, "# Timezone: Europe/Oslo\n", TRUE, True),
        ({"Time": dates(TRUE + 3600), "timezone": "Europe/Oslo"}, "", TRUE, True),
        ({"Time": dates(TRUE - 7 * 3600, "%Y-%m-%d %H:%M:%S.%f PDT")}, "", TRUE, True),
        ({"Time": dates(TRUE, "%Y%m%dT%H%M%S.%fZ")}, "", TRUE, True),
        ({"Time": dates(TRUE, "%Y%m%dT%H%M%S")}, "", TRUE, False),
        ({"Time": dates(TRUE, "%Y%m%d%H%M%S")}, "", TRUE, False),
        ({"Time": dates(TRUE, "%Y-%m-%d_%H-%M-%S.%f")}, "", TRUE, False),
        ({"Time": dates(TRUE, "%a, %d %b %Y %H:%M:%S GMT")}, "", TRUE, True),
        ({"Time": dates(TRUE, "%H:%M:%S.%f")}, "Date: 2024-03-14\n", TRUE, False),
        ({"Time": dates(TRUE, "%H%M%S.%f")}, "", 43_200 + TIMES, None),
        ({"Time": dates(TRUE, "%H:%M:%S:%f").str[:-3]}, "", 43_200 + TIMES, None),
        ({"Time": dates(TRUE - 100, "%M:%S.%f").str[:-5]}, "", 3500 + TIMES, None),
        ({"Time": pd.to_timedelta(TIMES + 86_300, "s")}, "", 86_300 + TIMES, None),
        ({"Time": [f"PT{time}S" for time in TIMES]}, "", TIMES, None),
        ({"time": dates(TRUE, "%H:%M:%S"), "ms": TRUE % 1 * 1000}, "", 43_200 + TIMES, None),
        ({"secs": TRUE // 1, "nsecs": TRUE % 1 * 1e9}, "", TRUE, True),
        ({name: getattr(dates(TRUE), name) for name in
          ("year", "month", "day", "hour", "minute", "second")}, "", TRUE, False),
        ({"Time": dates(TRUE, "%a %b %d %H:%M:%S %Y")}, "", TRUE, False),
        ({"time": TIMES}, "Start time: 10:00:00\n\n", 36_000 + TIMES, None),
        # Several clocks
        ({"Phone timestamp": dates(TRUE), "sensor timestamp [ns]": 1e9 * (TRUE - 946_684_800)},
         "", TRUE, False),
        ({"seconds_elapsed": TIMES, "time": (TRUE * 1e9).astype(int)}, "", TRUE, True),
        ({"local": dates(TRUE - 4 * 3600, "%H:%M:%S.%f"), "Timestamp": TRUE * 1e3}, "", TRUE, True),
        ({"local": dates(TRUE + 3600), "Time (UTC)": dates(TRUE)}, "", TRUE, True),
        ({"time (ms)": TIMES * 1000, "time (s)": TIMES}, "", TIMES, None),
        ({"host_time": TRUE, "time": TIMES}, "", TRUE, True),
        ({"Date": dates(TRUE + 0.25, "%d.%m.%Y %H:%M:%S"), "millis": 9e4 + TIMES * 1e3},
         "", TRUE, False),
        ({"Date": "2024-03-14", "time": TIMES}, "", TIMES, None),
        ({"time": TIMES, "trial time": TIMES % 20, "T": 20.0}, "", TIMES, None),
    ],
)  # fmt: skip
def test_a_clock_is_read_in_its_unit_and_zone(opened, clock, above, times, zoned):
    signal = opened({**clock, "v": NOISE[:600]}, above)
    assert_reads(signal, times, NOISE[:600])
    assert signal.zoned is zoned


def arrivals(kind, times, rng):
    count, step = len(times), times[1] - times[0]
    if kind == "jitter":
        return times + rng.uniform(0, 0.8 * step, count)
    if kind == "noise":
        return times + rng.normal(0, 0.4 * step, count)
    if kind == "queue":
        return np.maximum.accumulate(times + rng.exponential(2 * step, count))
    if kind == "packets":
        last = np.minimum(np.arange(count) // 12 * 12 + 11, count - 1)
        return times[last] + np.repeat(rng.uniform(0, 6 * step, count), 12)[:count]
    polls = np.cumsum(20 * step * rng.uniform(0.5, 1.5, count))
    seen = polls[np.searchsorted(polls, times)]
    if kind == "hasty":  # the rows of a burst are stamped a millisecond apart
        return (seen + (np.arange(count) - np.searchsorted(seen, seen, "right") + 1) / 1e3).round(3)
    return np.where((times > 5) & (times < 6), 6.001, seen) if kind == "stall" else seen


@pytest.mark.parametrize("loss", ["none", "counted", "uncounted"])
@pytest.mark.parametrize("kind", ["jitter", "noise", "queue", "packets", "polls", "hasty", "stall"])
def test_the_even_clock_behind_times_of_arrival_is_recovered(opened, rng, kind, loss):
    true = np.arange(6000) / 249.7
    stamps = arrivals(kind, true, rng)
    rows = np.arange(6000)
    if loss != "none":  # whole bursts are lost
        rows = (
            rows[(stamps < 9) | (stamps > 9.7)]
            if kind != "noise"
            else np.delete(rows, slice(999, 1200))
        )
    counter = {"n": rows % 256} if loss == "counted" else {}
    signal = opened({"timestamp": (NOON + stamps[rows]).round(4), **counter, "v": SMOOTH[rows]})
    assert_reads(signal, NOON + true[rows], SMOOTH[rows], within=0.001)
    assert signal.rate == pytest.approx(249.7, rel=1e-3)


def test_a_devices_own_clock_steadies_the_times_of_arrival(opened, rng):
    true = np.cumsum(rng.uniform(0.01, 0.03, 3000)).round(3)
    table = {"time": NOON + arrivals("queue", true, rng), "millis": 7e3 + 1e3 * true}
    assert_reads(opened({**table, "v": NOISE[:3000]}), NOON + true, NOISE[:3000], within=0.003)


@pytest.mark.parametrize("kind", ["wandering", "random", "scattered", "lossy", "resting"])
def test_samples_that_were_taken_unevenly_keep_their_times(opened, rng, kind):
    true = {
        "wandering": np.cumsum(rng.uniform(0.05, 0.15, 2000)),
        "random": np.cumsum(0.001 + rng.exponential(0.1, 2000)),
        "scattered": (np.arange(2000) + rng.uniform(-0.4, 0.4, 2000)) / 10,
        "resting": (np.arange(2000) + np.arange(2000) // 50 * 400 + rng.random(2000) / 4) / 200,
        "lossy": np.flatnonzero(rng.random(2000) < 0.8) / 10,
    }[kind]
    assert_reads(opened({"time": true, "v": np.sin(true)}), true, np.sin(true))


@pytest.mark.parametrize("wild", [0, 1e9, NOON - 50, NOON + 3e4, NOON + 1e8])
@pytest.mark.parametrize("rows", [[0], [0, 1, 2], [1], [300], [300, 301], [598], [599]])
def test_a_wild_time_is_dropped_and_mentioned(opened, caplog, wild, rows):
    times = NOON + ROWS / 25
    times[rows] = wild
    signal = opened({"time": times, "v": NOISE[:600]})
    assert_reads(signal, np.delete(times, rows), np.delete(NOISE[:600], rows))
    assert f"{len(rows)}, from row {rows[0] + 1}." in caplog.text


def long(key, labels, times, values, order="time"):
    parts = [
        pd.DataFrame({"time": own, key: label, "v": series})
        for label, own, series in zip(labels, times, values, strict=True)
    ]
    table = pd.concat(parts)
    return table.sort_values("time", kind="stable") if order == "time" else table


@pytest.mark.parametrize("order", ["time", "sensor"])
@pytest.mark.parametrize(
    ("key", "labels", "names"),
    [
        ("face_id", [0, 1], ["face_id_0.v", "face_id_1.v"]),
        ("sensor", ["hip", "knee"], ["hip.v", "knee.v"]),
    ],
)
def test_a_row_for_each_sensor_is_pivoted(opened, key, labels, names, order):
    times, seen = (ROWS / 30).round(3), (ROWS < 100) | (ROWS > 250)
    table = long(key, labels, [times, times[seen]], [NOISE[:600], NOISE[600:1200][seen]], order)
    samples = whole(opened(table, columns=["v"]))
    assert samples["channel"].values.tolist() == names
    np.testing.assert_allclose(samples["time"], times)
    np.testing.assert_allclose(samples[:, 0], NOISE[:600])
    np.testing.assert_allclose(samples[:, 1], np.where(seen, NOISE[600:1200], np.nan))


@pytest.mark.parametrize(("key", "labels"), [("k", [1, 2, 3]), ("where", [*"abc"])])
def test_sensors_are_told_under_any_heading(opened, key, labels):
    values = SMOOTH[:1800].reshape(3, -1)
    np.testing.assert_allclose(whole(opened(long(key, labels, [TIMES] * 3, values))).T, values)


def test_sensors_may_have_two_names_or_clocks_of_their_own(opened):
    index = pd.MultiIndex.from_product(
        [TIMES, [0, 1], ["eye", "lip"]], names=["time", "face", "landmark"]
    )
    samples = whole(opened(pd.DataFrame({"v": NOISE[:2400]}, index).reset_index()))
    assert samples["channel"].values[1] == "face_0.lip.v"
    np.testing.assert_allclose(samples.data.ravel(), NOISE[:2400])

    fast, slow = ROWS / 50, 0.003 + ROWS[:250] / 20
    mixed = long("type", ["acc", "gyr"], [fast, slow], [np.sin(fast), 3 * np.cos(slow)])
    beside = pd.DataFrame(
        [*map(pd.Series, [fast, np.sin(fast), slow, 3 * np.cos(slow)])],
        ["X [s]", "a", "X [s]", "b"],
    ).T
    for table in (mixed, beside):
        samples = whole(opened(table))[1:600]
        np.testing.assert_allclose(samples["time"], fast[1:])
        np.testing.assert_allclose(samples.T, [np.sin(fast[1:]), 3 * np.cos(fast[1:])], atol=2e-3)


def test_labels_and_samples_within_a_frame_are_no_sensors(opened, rng):
    labels = {"marker": (ROWS % 97 == 0) * 1, "weather": rng.choice(["sun", "rain"], 600)}
    assert opened({"time": TIMES, **labels, "v": NOISE[:600]}).columns == ["marker", "v"]
    table = {"time": ROWS // 4 / 10, "k": ROWS % 4, "v": SMOOTH[:600]}
    assert opened(table).columns == ["v"]
    assert opened(table).rate == pytest.approx(40, rel=0.01)
    assert len(opened(table, pivot="k").columns) == 4


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


FIRST = csv(time=TIMES, v=NOISE[:600])


def test_other_missing_values_repeated_headings_and_footers_are_read(opened):
    cells = NOISE[:600].astype(object)
    cells[[5, 450, 451, 452]] = "-nan(ind)", "1.#QNAN", "-1.#IND", "nan(snan)"
    missing = np.where([isinstance(cell, str) for cell in cells], np.nan, NOISE[:600])
    assert_reads(opened({"time": TIMES, "v": cells}), TIMES, missing)
    resumed = FIRST.replace("\n50.0,", "\ntime,v\n50.0,") + "\nEnd of data\n"
    assert_reads(opened(resumed), TIMES, NOISE[:600])


@pytest.mark.parametrize(
    ("table", "above", "cause", "cure"),
    [
        ({"Time (ticks)": TIMES}, "", "'ticks'.*--time-unit", {"time_unit": "s"}),
        ({"time_fortnights": TIMES}, "", "--time-unit", {"time_unit": "s"}),
        ({"Time (100 ns)": TIMES}, "", "'100 ns'", {"time_unit": "s"}),
        ("time,v\nweeks,V\n" + FIRST[7:], "", "'weeks'", {"time_unit": "days"}),
        ({"time": TIMES}, "# time units: jiffies\n", "'jiffies'", {"time_unit": "s"}),
        ({"Time (CST)": dates(TRUE)}, "", "'CST'.*--timezone", {"timezone": "Asia/Shanghai"}),
        ({"Time (EST)": dates(TRUE + 1e7)}, "", "'EST'", {"timezone": "America/New_York"}),
        ({"Time": dates(TRUE)}, "Time zone: Mars\n", "'Mars'", {"timezone": "UTC"}),
        ({"time": TIMES}, "Start: 2024-03-14 12:00 IST\n", "'IST'", {"timezone": "Asia/Kolkata"}),
        ({"time": TIMES}, "Start: 01/02/2024 10:00\n", "--date-order", {"date_order": "dmy"}),
        ({"Time": dates(NOON + ROWS, "%M:%S")}, "", "--time-unit", {"time_unit": "s"}),
        ({"a": dates(TRUE), "b": dates(TRUE + 3600)}, "", "a, b disagree", {"time": "b"}),
        ({"time_s": TIMES, "time_ms": TIMES * 700}, "", "disagree", {"time": "time_s"}),
        ({"k": ROWS % 3, "time": ROWS // 3 / 7}, "", "--pivot", {"pivot": "k"}),
        ({"time": TIMES + 1e8 * (ROWS > 299)}, "", "1157 days at row 301", None),
        ({"millis": ROWS % 300 * 200}, "", "jumps back .* row 301", None),
        ({"trial": ROWS // 300, "time": TIMES % 150}, "", "jumps back .* row 301", None),
        (FIRST + "\n" + csv(time=TIMES, w=NOISE[:600]), "", "second table", None),
        (FIRST + "\nForces\n" + csv(t=TIMES, x=TIMES, y=TIMES), "", "second table", None),
        (csv(time=TIMES[:30], a=NOISE[:30], b=NOISE[:30]) + "\n" + FIRST, "", "second table", None),
        (csv(time=TIMES[:30], a=NOISE[:30]) + "\n" + csv(t=TIMES, x=TIMES, y=TIMES),
         "", "second table", None),
        ({"time": "day " + pd.Series(ROWS).astype(str)}, "", "'day 0'", {"rate": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)  # fmt: skip
def test_what_is_in_doubt_is_named_with_its_cure(opened, table, above, cause, cure):
    table = table if isinstance(table, str) else {**table, "v": NOISE[:600]}
    with pytest.raises(InputError, match=cause):
        opened(table, above, lenient=cure is None)
    if cure:
        assert whole(opened(table, above, **cure)).size == 600


CLOCKS = {
    "time (s)": lambda t: t - NOON,
    "Time [ms]": lambda t: 1000 * (t - NOON),
    "elapsed_min": lambda t: (t - NOON) / 60,
    "timestamp": lambda t: np.round(t * 1000).astype(int),
    "epoch": lambda t: t,
    "when": lambda t: dates(t, "%Y-%m-%dT%H:%M:%S.%fZ"),
    "Date (GMT-03:00)": lambda t: dates(t - 10_800, "%d.%m.%Y %H:%M:%S.%f"),
    "duration": lambda t: pd.to_timedelta((t - NOON).round(3), "s"),
}


@settings(max_examples=80)
@given(
    st.integers(0, 10**6),
    st.sampled_from(sorted(CLOCKS)),
    st.sampled_from([0.5, 4, 25, 100, 250]),
    st.sampled_from(["\t.", ";,", ",.", "|.", "\t,"]),
    st.sampled_from(["", "# made by a logger, v2.1\n", "Subject;7\nNotes\n\n"]),
    st.sets(st.sampled_from(["counter", "gap", "reversed", "units", "text", "long", "crlf"])),
)
def test_a_table_comes_back_whatever_its_layout(opened, seed, clock, rate, marks, above, extras):
    rng = np.random.default_rng(seed)
    rows = np.arange(rng.integers(40, 120))
    rows = np.delete(rows, slice(20, 29)) if "gap" in extras else rows
    values = rng.normal(size=(len(rows), 2)) * 10.0 ** rng.integers(-4, 7, 2)
    table = pd.DataFrame(
        {clock: CLOCKS[clock](NOON + rows / rate), "a": values[:, 0], "b": values[:, 1]}
    )
    table = table.assign(n=rows % 32) if "counter" in extras else table
    if "long" in extras:
        table = table.melt(
            [c for c in table if c not in "ab"], var_name="sensor", ignore_index=False
        )
        table = table.sort_index(kind="stable")
    table = table.assign(note="ok") if "text" in extras else table
    table = table[rng.permutation(table.columns)][:: -1 if "reversed" in extras else 1]
    heading, *lines = table.to_csv(sep=marks[0], decimal=marks[1], index=False).splitlines()
    units = [marks[0].join("V" * (c in ("a", "b", "value")) for c in table)] * ("units" in extras)
    signal = opened(("\r\n" if "crlf" in extras else "\n").join([heading, *units, *lines]), above)
    samples = whole(signal).sortby("channel")
    origin = 0 if signal.zoned is None else NOON
    assert signal.zoned is (
        True if clock in ("timestamp", "epoch", "when") or "GMT" in clock else None
    )
    np.testing.assert_allclose(samples["time"], origin + rows / rate, rtol=0, atol=1e-5)
    np.testing.assert_allclose(samples, values, rtol=1e-9)
    assert re.fullmatch(r"a(\.value)?", str(samples["channel"].values[0]))


def test_damaged_files_are_read_or_refused(tmp_path, rng):
    for case, (suffix, content) in enumerate(fuzz_tables.samples(rng) * 10):
        (path := tmp_path / f"{case}{suffix}").write_bytes(fuzz_tables.damaged(content, rng))
        assert fuzz_tables.outcome(path, lenient=bool(case % 3)) in ("read", "refused")
