import numpy as np
import xarray as xr
from matplotlib import pyplot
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


def test_plot_shows_each_channel_under_its_own_name():
    names = ["US$_in_$", "flow"]
    scores = xr.DataArray([[1.0, 4], [3, 6]], {"time": [0.0, 1], "channel": names})
    figure = corrkit.plot(scores)
    figure.canvas.draw()  # a name that is read as a formula fails here
    pyplot.close(figure)
    bars = figure.axes[-1]
    assert [bar.get_height() for bar in bars.patches] == [2, 5]
    assert [label.get_text().replace("\\", "") for label in bars.get_xticklabels()] == names
