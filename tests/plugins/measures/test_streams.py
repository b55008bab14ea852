"""Parts of a combined measure that read different streams."""

import numpy as np
import pytest
import xarray as xr

import corrkit
from corrkit.testing import check_measure


def on(measure, **sides):
    return {"name": "on", "measure": measure, **sides}


def test_contract():
    parts = [on({"name": "hsic", "bandwidth": "recording"}, x=(1, 3)), on("pearson", y=(0, 1))]
    check_measure(corrkit.measure("sum", of=parts))


def test_each_part_reads_its_own_stream():
    rng = np.random.default_rng(0)
    x, size, y = rng.normal(size=(60, 4, 2)), rng.normal(size=(60, 3)), rng.normal(size=60)
    both = corrkit.measure("sum", of=["trace", on("hsic", x="size")], normalize="none")
    found = corrkit.correspond(corrkit.stacked(size=size, x=x), y, both, 20)
    expected = corrkit.correspond(x, y, "trace", 20) + corrkit.correspond(size, y, "hsic", 20)
    xr.testing.assert_allclose(found, expected)
    with pytest.raises(corrkit.UsageError, match="holds no stream 'size'"):
        corrkit.correspond(x, y, both, 20)


def test_a_recipe_feeds_the_parts(tmp_path):
    rng = np.random.default_rng(0)
    x, other, noise = (xr.DataArray(v, {"time": np.arange(400) / 10}) for v in rng.random((3, 400)))
    take = corrkit.Recording("take", {"x": x, "y": other + 0.5 * noise, "other": other})
    settings = {"x.steps": ["robust"], "y.steps": ["robust"], "search.max_lag": 2}
    settings["streams.other.steps"] = ["robust"]
    for stream, found in ("other", True), ("x", False):
        measure = {"name": "maximum", "of": ["hsic", on("hsic", x=stream)]}
        own = {k: v for k, v in settings.items() if found or "streams" not in k}
        table = corrkit.run("compare", take, tmp_path / stream, settings=own | {"measure": measure})
        assert table["found"][0] == found
