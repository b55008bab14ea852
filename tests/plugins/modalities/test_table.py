import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import example, given
from hypothesis import strategies as st

import corrkit
from corrkit import InputError
from corrkit.testing import check_modality

CLEAN = "time,a,b\n0.0,1200.5,-2\n0.5,3.25,4\n1.0,5,6.5\n1.5,7,-8\n"
VALUES = [[1200.5, -2], [3.25, 4], [5, 6.5], [7, -8]]
NOON = pd.Timestamp("2024-03-14 12:00", tz="UTC").timestamp()


def read(path, **options):
    opener = corrkit.modality_for(str(path)).model_validate(options)
    return opener.open(str(path)).read(-np.inf, np.inf)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    def opened(text, saved_as="utf-8", **options):
        path = tmp_path_factory.mktemp("table") / "table.csv"
        path.write_bytes(text.encode(saved_as))
        return read(path, **options)

    return opened


def stamped(heading, *stamps):
    return f"{heading},a\n" + "".join(f"{stamp},{n * n}\n" for n, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("1200.5", '"1,200.5"').replace("-2", "\u22122").replace("-8", "(8)"),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        "My walk\n\n" + CLEAN,
        "Device,X1\nRate,2\n" + CLEAN,
        CLEAN.replace("b\n", "b\ns,N,mV\n"),
        CLEAN.replace("1.0,", "# paused\n\n1.0,"),
        "time,a,b\n" + "\n".join(CLEAN.splitlines()[:0:-1]),
        ",Time (ms),a,note,b\n0,0,1200.5,x,-2\n1,500,3.25,,4\n2,1000,5,y,6.5\n3,1500,7,y,-8",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(table, text):
    samples = table(text)
    assert samples["channel"].values.tolist() == ["a", "b"]
    assert samples["time"].values.tolist() == [0, 0.5, 1, 1.5]
    assert samples.values.tolist() == VALUES


@example(75, "\t.", False)  # so many drop-outs that they nearly look like a slower sensor
@given(st.integers(0, 999), st.sampled_from(["\t.", ";,", ",.", "|.", "\t,"]), st.booleans())
def test_whatever_pandas_writes_comes_back(table, seed, marks, index):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-6, 9, 3)
    values[rng.random(30) < 0.1] = np.nan
    values[-1] = 1
    text = pd.DataFrame(values, columns=[*"abc"]).to_csv(
        sep=marks[0], decimal=marks[1], index=index
    )
    np.testing.assert_allclose(table(text, rate=5), values, rtol=1e-9)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (stamped("when", *(f"2024-03-14T12:00:0{s}" for s in range(3))), {}),
        (stamped("when", *(f"2024-03-14 13:00:0{s}+01:00" for s in range(3))), {}),
        (stamped("when", *(f"14.03.2024 13:00:0{s}" for s in range(3))), {"timezone": "CET"}),
        (stamped("when", *(f"3/14/2024 12:00:0{s} PM" for s in range(3))), {}),
        (stamped("day,clock", *(f"14 Mar 2024,12:00:0{s}" for s in range(3))), {}),
        (stamped("timestamp", *(int(1000 * (NOON + s)) for s in range(3))), {}),
        (stamped("time", *(45365.5 + s / 86400 for s in range(3))), {"time_unit": "days"}),
    ],
)
def test_dates_are_seconds_since_1970(table, text, options):
    np.testing.assert_allclose(table(text, **options)["time"] - NOON, [0, 1, 2], atol=1e-4)


@pytest.mark.parametrize(
    ("form", "ahead"),
    [
        ("%d.%m.%Y %H:%M:%S,%f", 0),
        ("%m/%d/%Y %I:%M:%S.%f %p", 0),
        ("%d %b %Y %H:%M:%S.%f +05:30", 19_800),
    ],
)
def test_dates_run_on_through_minutes_and_days(table, form, ahead):
    seconds = 43_100 + 7.25 * np.arange(40)
    dates = pd.to_datetime(NOON + seconds, unit="s").strftime(form)
    text = "when;a\n" + "".join(f"{date};{k % 7 * k}\n" for k, date in enumerate(dates))
    np.testing.assert_allclose(table(text)["time"] - NOON + ahead, seconds, atol=1e-5)


def test_times_of_day_pass_midnight(table):
    times = table(stamped("clock", "23:59:59", "00:00:00", "00:00:01.5"))["time"]
    assert np.diff(times).tolist() == [1, 1.5]


def test_times_written_with_too_few_digits_are_parted(table):
    true = np.arange(300) / 125
    np.testing.assert_allclose(table(stamped("time", *true.round(2)))["time"], true, atol=5e-4)
    true = np.arange(3, 47) / 10
    text = stamped("when", *(f"2024-03-14 12:00:0{int(time)}" for time in true))
    np.testing.assert_allclose(table(text)["time"] - NOON, true, atol=1e-5)


def test_skipped_row_numbers_are_gaps(table):
    assert table(stamped("frame", 5, 6, 7, 9, 10), rate=1)["time"].values.tolist() == [
        0,
        1,
        2,
        4,
        5,
    ]


def test_a_slower_column_is_joined_up_but_not_across_its_gaps(table):
    rows = np.arange(200)
    slow = np.where((rows % 5 == 0) & (abs(rows - 100) > 20), 2.0 * rows, np.nan)
    samples = table(pd.DataFrame({"a": rows**2, "b": slow}).to_csv(), rate=50, columns=["a", "b"])
    np.testing.assert_allclose(samples[:75, 1], 2 * rows[:75])
    assert samples[76:125, 1].isnull().all()


def test_columns_are_chosen_and_grouped(table):
    text = ",L,R,L,R\n,x,x,y,y\n" + "".join(f"{n},{n * n},2,3,{n + 1}\n" for n in range(4))
    assert table(text, rate=1, columns=["r", "L"])[3].values.tolist() == [[2, 4], [9, 3]]
    assert table(text, rate=1, columns=["*.y"])["channel"].values.tolist() == ["L.y", "R.y"]
    samples = table(text, rate=1, columns=["both=L.x+5", "R.x"])
    assert samples["channel"].values.tolist() == ["both", "R.x"]
    assert samples[3].values.tolist() == [[9, 4], [2, 0]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1,2\n3,5\n9,1\n", {}, "pass --rate"),
        (stamped("time", 0, 10, 20), {}, "--time-unit"),
        (stamped("time", 45365.5, 45365.6, 45365.7), {}, "--time-unit"),
        (stamped("when", *(f"01/02/2024 10:00:0{s}" for s in range(3))), {}, "--date-order"),
        (stamped("time", *range(30), *range(30)), {}, "jumps back by 29 s at row 31"),
        ("time (s),seconds,a\n0,0,1\n1,9,5\n2,18,3\n", {}, "choose one with --time"),
        ("a;b\n1,234;5\n2,345;7\n3,987;6\n", {"rate": 1}, "--decimal"),
        ("a\n1,5\n2,5\n3,25\n", {"rate": 1}, "decimal marks"),
        (CLEAN.replace("6.5", "about 6"), {}, "'about 6' in row 3"),
        (CLEAN + "2.0,1,2,3\n" + "".join(f"{n},1,2\n" for n in range(3, 20)), {}, "row 5 .* more"),
        ("a,b\n1,7\n5,7\n2,7\n", {"rate": 1, "columns": ["b"]}, "constant: b"),
        (CLEAN, {"rate": 50}, "give 2 rows a second"),
        (CLEAN, {"columns": ["aa"]}, "did you mean 'a'"),
        (CLEAN, {"saved_as": "utf-16"}, "--encoding utf-16"),
        ("time,a\n", {}, "no rows of numbers"),
    ],
)
def test_what_cannot_be_known_is_not_guessed(table, text, options, cause):
    with pytest.raises(InputError, match=cause):
        table(text, **options)


def test_the_options_that_messages_name_work(table):
    assert np.isnan(table(CLEAN.replace("6.5", "about 6"), lenient=True)[2, 1])
    assert table(CLEAN, saved_as="utf-16", encoding="utf-16").values.tolist() == VALUES
    assert table(CLEAN, rate=4, time="none")["time"].values.tolist() == [0, 0.25, 0.5, 0.75]
    assert table("a;b\n1,234;5\n2,345;7\n3,987;6\n", rate=1, decimal=",")[0, 0] == 1.234


def test_a_long_table_is_read_in_chunks_and_sent_by_name(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("corrkit_table.formats.text._CHUNK_CELLS", 1000)
    values, path = rng.normal(size=(3000, 2)), tmp_path / "long.csv"
    dates = pd.date_range("2024-03-14 12:00", periods=3000, freq="ms", name="when")
    pd.DataFrame(values, dates, ["a", "b"]).to_csv(path)
    np.testing.assert_allclose(read(path), values, rtol=1e-9)
    signal = corrkit.modality("table").open(str(path))
    assert signal.rate == pytest.approx(1000)
    assert len(pickle.dumps(signal)) < 2000
    check_modality("table", path)


def _netcdf(engine):
    return lambda path, data: data.to_netcdf(path, engine=engine)


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("a.npy", lambda path, data: np.save(path, data.values), {"rate": 10}),
        ("b.npy", lambda path, data: np.save(path, data.values.T), {"rate": 10, "along": "1"}),
        ("a.npz", lambda path, data: np.savez(path, v=data.values, t=data["time"], fs=3), {}),
        ("a.nc", _netcdf("h5netcdf"), {}),
        ("b.nc", _netcdf("scipy"), {}),
        ("a.zarr", lambda path, data: data.T.to_zarr(path, consolidated=False), {}),
        ("b.zarr", lambda path, data: zarr.save_array(path, data.values), {"rate": 10}),
    ],
)
def test_arrays(tmp_path, rng, name, save, options):
    data = xr.DataArray(rng.normal(size=(40, 2)), {"time": np.arange(40) / 10}, ("time", "lead"))
    save(tmp_path / name, data.rename("v"))
    samples = read(tmp_path / name, **options)
    np.testing.assert_array_equal(samples, data)
    np.testing.assert_allclose(samples["time"], data["time"])
    check_modality(corrkit.modality_for(name).model_validate(options), tmp_path / name)


def test_an_array_keeps_its_dates_labels_and_features(tmp_path, rng):
    dates = pd.date_range("2024-03-14 12:00", periods=9, freq="s")
    coords, dims = {"time": dates, "foot": ["left", "right"]}, ("time", "foot", "feature")
    data = xr.DataArray(rng.normal(size=(9, 2, 3)), coords, dims, name="imu")
    data.to_netcdf(tmp_path / "imu.nc", engine="h5netcdf")
    samples = read(tmp_path / "imu.nc")
    assert samples["channel"].values.tolist() == ["left", "right"]
    assert samples["time"][0] == NOON
    np.testing.assert_array_equal(samples, data)


def test_arrays_are_not_guessed_at_and_run_no_code(tmp_path):
    np.save(tmp_path / "wide.npy", np.ones((2, 50)))
    with pytest.raises(InputError, match="--along"):
        read(tmp_path / "wide.npy", rate=1)
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path / "objects.npy", rate=1)
