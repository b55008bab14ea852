"""Sensor readings as delimited text, or as NumPy, NetCDF and zarr arrays."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("modality", "table", "corrkit_table.text:Table", (".csv", ".dat", ".tsv", ".txt")),
        Entry("modality", "numpy", "corrkit_table.arrays:Numpy", (".npy", ".npz")),
        Entry("modality", "netcdf", "corrkit_table.arrays:NetCdf", (".cdf", ".nc", ".nc4")),
        Entry("modality", "zarr", "corrkit_table.arrays:Zarr", (".zarr",)),
    ]
