import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import corrkit


def test_cells_have_their_extent_and_north_is_up():
    values = xr.DataArray(np.ones((3, 1)), {"lon": [0.0, 10, 30], "lat": [45.0]})
    axes = Figure().subplots()
    corrkit.draw_cells(axes, values)
    corners = axes.collections[0].get_coordinates()
    assert corners[0, :, 0].tolist() == [-5, 5, 20, 40]
    assert corners[:, 0, 1].tolist() == [44.5, 45.5]
    assert not axes.yaxis_inverted()
