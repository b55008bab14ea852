"""A finished result in memory, which shows itself in a notebook."""

from __future__ import annotations

import base64
import contextlib
import html
import io
import os
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from corrkit.batch.folder import Folder
from corrkit.errors import InputError, suggest
from corrkit.io import sources

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMES = "id", "condition"  # columns that stay text, though they may look like numbers


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What a head answered. Each of its keys and tables is an attribute too: ``result.p_value``.

    Parameters
    ----------
    answer : str
        The sentence that the command prints.
    values : dict
        The keys that ``--json`` prints.
    data : Dataset or None
        ``result.zarr``; lazy if its folder is kept.
    tables : dict of DataFrame
        Each CSV file, by its name without the suffix.
    picture : bytes or None
        The PNG file that best shows the answer.
    output : str or None
        Its folder, if that is kept.
    """

    answer: str
    values: dict[str, Any]
    data: xr.Dataset | None
    tables: dict[str, pd.DataFrame]
    picture: bytes | None
    output: str | None

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Result:
        """Read a recording's folder, such as one in the column ``output`` of `run`'s table.

        Parameters
        ----------
        folder : str or path

        Returns
        -------
        Result

        Raises
        ------
        InputError
            If the folder holds no finished result, or the recording could not be analysed.
        """
        place = sources.absolute(folder).rstrip("/")
        if (summary := Folder(*posixpath.split(place.replace(os.sep, "/"))).summary()) is None:
            raise InputError(f"{sources.shown(place)} holds no finished result")
        if "error" in summary:
            raise InputError(summary["error"])
        own, (filesystem, path) = summary.pop("corrkit"), sources.locate(place)
        tables = {
            name.removesuffix(".csv"): _table(filesystem.cat_file(f"{path}/{name}"))
            for name in own["files"]
            if name.endswith(".csv")
        }
        stored = "result.zarr" in own["files"]
        store = f"{place}/result.zarr"
        data = xr.open_zarr(store, chunks=None, consolidated=False) if stored else None
        drawn = str(own.get("picture")).endswith(".png")
        picture = filesystem.cat_file(f"{path}/{own['picture']}") if drawn else None
        values = {k: v for k, v in summary.items() if k not in ("input", "recipe", "answer")}
        return cls(summary["answer"], values, data, tables, picture, sources.shown(place))

    @classmethod
    def of(cls, line: Mapping[str, Any], kept: bool) -> Result:
        """The result of a run's line. Unless its folder is `kept`, all of it is read now."""
        if "error" in line:
            raise InputError(line["error"].removeprefix(f"{line['input']}: "))
        result = cls.open(line["output"])
        if kept:
            return result
        data = None if result.data is None else result.data.load()
        return cls(result.answer, result.values, data, result.tables, result.picture, None)

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def __getattr__(self, name: str) -> Any:
        known = vars(self).get("tables", {}) | vars(self).get("values", {})
        if name not in known:
            raise AttributeError(f"the result has no {name!r}; {suggest(name, known)}")
        return known[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.values, *self.tables]

    def __repr__(self) -> str:
        return self.answer

    def _repr_html_(self) -> str:
        cells = (
            f"<tr><th>{html.escape(key)}</th><td>{html.escape(str(value))}</td></tr>"
            for key, value in self.values.items()
            if len(str(value)) < 200
        )
        source = base64.b64encode(self.picture or b"").decode()
        image = f'<img alt="The answer as a picture" src="data:image/png;base64,{source}">'
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.answer)}</p>'
            f"{image if source else ''}<details><summary>Values</summary>"
            f"<table>{''.join(cells)}</table></details></div>"
        )

    def plot(self) -> Figure:
        """Show the picture as a matplotlib figure. `data` has the arrays for one of your own."""
        from matplotlib import pyplot

        if self.picture is None:
            raise InputError("this result has no picture")
        pixels = pyplot.imread(io.BytesIO(self.picture))
        figure = pyplot.figure(figsize=(pixels.shape[1] / 100, pixels.shape[0] / 100), dpi=100)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.imshow(pixels)
        axes.set_axis_off()
        return figure


def _table(content: bytes) -> pd.DataFrame:
    names = dict.fromkeys(_NAMES, str)
    return pd.read_csv(io.BytesIO(content), dtype=names, keep_default_na=False, na_values=[""])


@contextlib.contextmanager
def folder_or_temporary(
    out: str | os.PathLike[str] | None, cache: str | os.PathLike[str] | None
) -> Iterator[tuple[Any, Any]]:
    """The folders for results and features. Without `out`, they last only as long as the call."""
    if out is not None:
        yield out, cache
        return
    with tempfile.TemporaryDirectory(prefix="corrkit-") as folder:
        yield os.path.join(folder, "results"), cache or os.path.join(folder, "cache")
