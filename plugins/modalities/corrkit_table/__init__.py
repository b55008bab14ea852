"""Files of named series: tables, arrays, physiological recordings and events."""

from corrkit import Entry, hookimpl

_FORMATS = {
    "table": ("text:Table", ".bz2 .csv .dat .gz .mot .sto .trc .tsv .txt .xz .zip"),
    "excel": ("text:Excel", ".ods .xls .xlsm .xlsx"),
    "parquet": ("arrow:Parquet", ".parquet .pq"),
    "feather": ("arrow:Feather", ".arrow .feather"),
    "numpy": ("arrays:Numpy", ".npy .npz"),
    "hdf5": ("arrays:Hdf5", ".h5 .hdf5"),
    "matlab": ("arrays:Matlab", ".mat"),
    "netcdf": ("labelled:NetCdf", ".cdf .nc .nc4"),
    "zarr": ("labelled:Zarr", ".zarr"),
    "edf": ("biosignals:Edf", ".edf"),
    "mne": ("biosignals:Mne", ".bdf .fif .vhdr"),
    "wfdb": ("biosignals:Wfdb", ".hea"),
    "xdf": ("biosignals:Xdf", ".xdf"),
    "lsl": ("lsl:Lsl", ""),
    "events": ("subtitles:Events", ".srt .vtt"),
}


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry(
            "modality",
            name,
            f"corrkit_table.formats.{target}",
            tuple(suffixes.split()),
            yields=True,
        )
        for name, (target, suffixes) in _FORMATS.items()
    ]
