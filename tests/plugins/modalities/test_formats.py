"""Each format gives back what its own library wrote, and keeps the contract."""

import json
import os
import struct
import subprocess
import sys
from datetime import UTC, datetime

import edfio
import h5py
import mne
import numpy as np
import pandas as pd
import pybv
import pytest
import scipy.io
import wfdb
import xarray as xr
import xlwt

import corrkit
from corrkit import InputError
from corrkit.testing import check_modality

START = datetime(2024, 3, 14, 12)
NOON = START.replace(tzinfo=UTC).timestamp()
TIMES = np.arange(400) / 100
VALUES = np.random.default_rng(0).normal(size=(400, 2)).round(3)
TABLE = pd.DataFrame(VALUES, columns=["a", "b"])
DATED = TABLE.set_index(pd.date_range(START, periods=400, freq="10ms", name="when"))


def opened(path, **options):
    return corrkit.modality_for(str(path)).model_validate(options).open(str(path))


def read(path, **options):
    return opened(path, **options).read(-np.inf, np.inf)


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["take/a"], file["take/b"] = VALUES.T
        file["take"].attrs.update({"sampling_rate": 100, "start_time": "2024-03-14T12:00:00"})
        file["calibration"], file["operator"] = np.eye(3), "nobody"


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["a"], file["b"], file["fs"] = VALUES.T[:1], VALUES.T[1:], [[100.0]]
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def edf(path, kind=edfio.Edf, signal=edfio.EdfSignal, **more):
    signals = [
        signal(TABLE[name].to_numpy(), 100, label=name, physical_dimension="V") for name in "ab"
    ]
    recording = edfio.Recording(startdate=START.date())
    kind(signals, recording=recording, starttime=START.time(), **more).write(path)


def fif(path):
    info = mne.create_info(["a", "b", "STI"], 100, ["eeg", "eeg", "stim"])
    raw = mne.io.RawArray([*VALUES.T, TIMES > 2], info, first_samp=200, verbose="error")
    raw.set_meas_date(NOON - 2).save(path, verbose="error")


def brainvision(path):
    names = {"fname_base": path.stem, "folder_out": path.parent, "ch_names": ["a", "b"]}
    pybv.write_brainvision(data=VALUES.T, sfreq=100, meas_date=START, **names)


def physionet(path):
    place = {"write_dir": str(path.parent), "base_datetime": START}
    wfdb.wrsamp(path.stem, 100, ["V"] * 2, ["a", "b"], VALUES, fmt=["16"] * 2, **place)


def xdf(path, streams=(("s", 100, 50 + TIMES, VALUES),)):
    """As the format's specification lays it out. Each stream's clock is 50 s ahead."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    content = b"XDF:" + chunk(1, b"<info><version>1.0</version></info>")
    for number, (name, rate, stamps, values) in enumerate(streams, 1):
        own, labels = struct.pack("<I", number), "ab"[: len(values[0])]
        channels = "".join(f"<channel><label>{label}</label></channel>" for label in labels)
        header = (
            f"<info><name>{name}</name><channel_count>{len(labels)}</channel_count><nominal_srate>"
            f"{rate}</nominal_srate><channel_format>{'double64' if rate else 'string'}"
            f"</channel_format><desc><channels>{channels}</channels></desc></info>"
        )
        cells = (v.tobytes() if rate else bytes([1, len(v[0])]) + v[0].encode() for v in values)
        samples = b"".join(struct.pack("<Bd", 8, t) + c for t, c in zip(stamps, cells, strict=True))
        content += chunk(2, own + header.encode())
        content += chunk(3, own + struct.pack("<BI", 4, len(stamps)) + samples)
        content += b"".join(chunk(4, own + struct.pack("<dd", at, -50)) for at in (50, 55))
    path.write_bytes(content)


def bids(path):
    TABLE.to_csv(path, sep="\t", header=False, index=False)
    sidecar = {"SamplingFrequency": 100, "StartTime": -2.5, "Columns": ["a", "b"]}
    path.with_name("x_physio.json").write_text(json.dumps(sidecar))


def old_excel(path):
    book, style = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss.00")
    sheet = book.add_sheet("log")
    for column, (name, cells) in enumerate(DATED.reset_index().items()):
        sheet.write(0, column, name)
        for row, cell in enumerate(cells, 1):
            if column:
                sheet.write(row, column, cell)
            else:  # in days, since xlwt would drop the fractions of a second
                sheet.write(row, 0, (cell - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"), style)
    book.save(path)


FORMATS = {
    **{f"x.csv.{end}": (DATED.to_csv, NOON) for end in ("gz", "bz2", "xz", "zip")},
    "x_physio.tsv.gz": (bids, -2.5),
    **{f"x.{end}": (DATED.to_excel, NOON) for end in ("xlsx", "xlsm", "ods")},
    "x.xls": (old_excel, NOON),
    "x.parquet": (
        lambda path: (
            DATED.tz_localize("UTC").tz_convert("Asia/Tokyo").to_parquet(path, row_group_size=150)
        ),
        NOON,
    ),
    "text.parquet": (DATED.set_index(DATED.index.astype(str)).assign(note="x").to_parquet, NOON),
    "x.feather": (
        lambda path: TABLE.assign(at=pd.to_timedelta(TIMES, "s")).to_feather(path, chunksize=150),
        0,
    ),
    "x.h5": (hdf5, NOON),
    "x.mat": (
        lambda path: scipy.io.savemat(path, {"take": {**TABLE.to_dict("list"), "Fs": 100}}),
        0,
    ),
    "new.mat": (matlab_73, 0),
    "x.edf": (edf, NOON),
    "x.bdf": (lambda path: edf(path, edfio.Bdf, edfio.BdfSignal), NOON),
    "plus.bdf": (lambda path: edf(path, edfio.Bdf, edfio.BdfSignal, annotations=()), NOON),
    "x_raw.fif": (fif, NOON),
    "x.vhdr": (brainvision, NOON),
    "x.hea": (physionet, NOON),
    "x.xdf": (xdf, 0),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_format(tmp_path, name):
    write, start = FORMATS[name]
    write(path := tmp_path / name)
    samples = read(path)
    assert [label[-1] for label in samples["channel"].values] == ["a", "b"]
    np.testing.assert_allclose(samples["time"], start + TIMES, rtol=0, atol=1e-5)
    np.testing.assert_allclose(samples, VALUES, atol=2e-4)
    np.testing.assert_allclose(read(path, columns=["b"])[:, 0], VALUES[:, 1], atol=2e-4)
    check_modality(corrkit.modality_for(name), path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("x.parquet", "pyarrow.parquet", "parquet"),
        ("x.fif", "mne", "eeg"),
        ("x.hea", "wfdb", "wfdb"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_text("x")
    with pytest.raises(InputError, match=rf"corrkit-multimodal\[{extra}\]"):
        opened(tmp_path / name)


def two_rates_in_hdf5(path, fast, slow):
    with h5py.File(path, "w") as file:
        file["imu/time"], file["imu/fast"] = TIMES, fast
        file["belt/slow"] = slow
        file["belt/slow"].attrs["fs"] = 25


def two_rates_in_wfdb(path, fast, slow):
    series = {"e_p_signal": [fast, slow], "samps_per_frame": [4, 1], "fmt": ["16"] * 2}
    wfdb.wrsamp(path.stem, 25, ["V"] * 2, ["fast", "slow"], write_dir=str(path.parent), **series)


def two_rates_in_edf(path, fast, slow):
    edfio.Edf(
        [edfio.EdfSignal(fast, 100, label="fast"), edfio.EdfSignal(slow, 25, label="slow")]
    ).write(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [("x.edf", two_rates_in_edf), ("x.h5", two_rates_in_hdf5), ("x.hea", two_rates_in_wfdb)],
)
def test_channels_keep_their_own_rates(tmp_path, name, write):
    fast, slow = VALUES[:, 0].copy(), VALUES[:100, 1].copy()
    write(path := tmp_path / name, fast, slow)
    samples = read(path)
    np.testing.assert_allclose(samples.T, [fast, np.interp(TIMES, TIMES[::4], slow)], atol=2e-4)
    assert opened(path, columns=["slow"]).rate == 25
    check_modality(corrkit.modality_for(name), path)


def test_edf_keeps_its_rate_when_one_is_given_for_the_other_file(tmp_path):
    edf(path := tmp_path / "x.edf")
    assert opened(path, rate=7).rate == 100


def test_an_interrupted_edf_file_is_refused(tmp_path):
    edf(path := tmp_path / "x.edf", annotations=())
    path.write_bytes(
        path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+3\x14\x14", b"+9\x14\x14")
    )
    with pytest.raises(InputError, match="interrupted"):
        opened(path)


def test_xdf_streams_meet_on_the_recorders_clock(tmp_path, rng):
    kept = (TIMES < 1) | (TIMES > 1.5)
    late = 50 + TIMES + rng.uniform(0, 0.008, 400)
    markers = "cues", 0, [51, 52.5, 53], [["go"], ["stop"], ["go"]]
    xdf(path := tmp_path / "x.xdf", [("s", 100, late[kept], VALUES[kept]), markers])
    np.testing.assert_allclose(read(path)["time"], TIMES[kept], atol=0.001)
    go = read(path, columns=["cues.go"])[:, 0]
    assert go.sel(time=[1, 2, 2.5, 3], method="nearest").values.tolist() == [1, 0, 0, 1]


def test_one_of_several_worksheets_is_chosen(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "x.xlsx") as book:
        DATED.to_excel(book, sheet_name="left")
        (-DATED).to_excel(book, sheet_name="right")
    with pytest.raises(InputError, match="left, right; choose one with --sheet"):
        opened(path)
    np.testing.assert_allclose(read(path, sheet="right"), -VALUES)


def test_pieces_join_up_to_what_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("corrkit_table.signals._PIECE_ROWS", 70)
    DATED.to_csv(path := tmp_path / "x.csv")
    pieces = list(opened(path).pieces(NOON + 0.505, NOON + 2.005))
    assert [*map(len, pieces)] == [70, 70, 10]
    np.testing.assert_allclose(np.concatenate(pieces), VALUES[51:201])


def test_parquet_decodes_only_what_is_read(tmp_path, monkeypatch):
    from pyarrow.parquet import ParquetFile

    DATED.to_parquet(path := tmp_path / "x.parquet", row_group_size=100)
    asked, real = set(), ParquetFile.read_row_group

    def spy(self, group, columns, **options):
        asked.add((group, *columns))
        return real(self, group, columns, **options)

    monkeypatch.setattr(ParquetFile, "read_row_group", spy)
    monkeypatch.setattr("corrkit_table.columns._LOOK_ROWS", 50)
    opened(path, columns=["a"]).read(NOON + 3.1, NOON + 3.2)
    assert {each for each in asked if each[1] != "when"} == {(0, "a"), (0, "b"), (3, "a")}


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("shape", [(), (3, 4)])
def test_months_calendars_and_fields_are_kept(tmp_path, rng, suffix, calendar, shape):
    months = xr.date_range("1961-01", periods=60, freq="MS", calendar=calendar)
    coords = {"time": months, "lat": [-10.0, 0, 10], "lon": [0.0, 90, 180, 270]}
    dims = list(coords)[: len(shape) + 1]
    data = xr.DataArray(
        rng.normal(size=(60, *shape)), {dim: coords[dim] for dim in dims}, name="sst"
    )
    stored, path = data.transpose(..., "time").to_dataset(), tmp_path / f"x{suffix}"
    stored.to_netcdf(path) if suffix == ".nc" else stored.to_zarr(path, consolidated=False)
    stream = corrkit.extract(signal := opened(path))
    assert stream.indexes["time"].tolist() == months.tolist()
    np.testing.assert_array_equal(stream.squeeze(), data)
    if shape:
        assert signal.samples.chunks
        assert stream.dims == ("time", "lat", "lon", "feature")
        assert stream["lon"].values.tolist() == coords["lon"]
    real = pd.to_datetime(read(path, calendar="standard")["time"].data, unit="s")
    assert real.tolist() == pd.date_range("1961-01", periods=60, freq="MS").tolist()
    if calendar == "noleap" and suffix == ".nc":
        check_modality("netcdf", path)


def test_a_models_field_meets_an_index_by_their_dates(cli, tmp_path, rng):
    index, field = rng.normal(size=243), rng.normal(size=(240, 2, 3))
    field[:, 1, 2] += 2 * index[:-3]
    months = xr.date_range("2001-01", periods=240, freq="MS", calendar="360_day")
    coords = {"time": months, "lat": [0.0, 10], "lon": [0.0, 30, 60]}
    xr.DataArray(field, coords, name="sst").to_netcdf(y := tmp_path / "sst.nc")
    real = pd.date_range("2001-01", periods=240, freq="MS", name="date")
    pd.Series(index[3:], real, name="nino").to_csv(x := tmp_path / "nino.csv")
    quick = "--workers", 1, "--set", "search.surrogates=199"
    line = cli("compare", x, y, "--out", tmp_path / "out", "--json", *quick).lines[0]
    assert line["lag_ms"] / 86_400_000 == pytest.approx(91, abs=10)
    assert line["best_pair"][1] == "Y at lat 10, lon 60"


LOOPBACK_ONLY = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
Interfaces = {127.0.0.1}
MachineAddresses = {127.0.0.1}
AddressesOverride = {127.0.0.1}
TTLOverride = 0
[lab]
KnownPeers = {127.0.0.1}
SessionID = %s
"""
LIVE = """
import json, threading, time
import numpy as np, pylsl, xarray as xr
import corrkit

info = pylsl.StreamInfo("belt's", "Resp", 2, 100, "double64", "test")
info.set_channel_labels(["chest", "belly"])
outlet, begun = pylsl.StreamOutlet(info), pylsl.local_clock()
source = corrkit.LiveSource("lsl://belt's", wait=1.5)

def send():
    outlet.wait_for_consumers(10)
    for n in range(50):
        outlet.push_sample([n, -n], begun + n / 100)

threading.Thread(target=send).start()
samples = xr.concat(list(corrkit.modality("lsl", columns=["belly"]).stream(source)), "time")
print(json.dumps([samples["time"].data.tolist(), samples.data.tolist(), samples.attrs["rate"]]))
"""


def test_a_live_lsl_stream(tmp_path):
    # liblsl reads this before it opens any socket, so the test has a process of its own.
    (config := tmp_path / "lsl_api.cfg").write_text(LOOPBACK_ONLY % os.getpid())
    command, settings = [sys.executable, "-c", LIVE], os.environ | {"LSLAPICFG": str(config)}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
    times, values, rate = json.loads(done.stdout)
    assert (values, rate) == ([[-n] for n in range(50)], 100)
    np.testing.assert_allclose(np.diff(times), 0.01, atol=1e-3)
    assert abs(times[0]) < 0.5
