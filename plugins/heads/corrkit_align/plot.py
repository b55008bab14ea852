"""The picture of the timeline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from corrkit_align.placing import Placement
from corrkit_align.sources import Source

_MOST_ROWS = 24
_LONGEST_NAME = 28
_GREY, _GREEN, _AMBER = "#8a8f98", "#2b8a5e", "#d9922e"


def draw_timeline(
    path: Path, reference: Source, own: Placement, every: Sequence[Placement]
) -> None:
    """Draw a bar for each recording, solid where it was verified; below, `own`'s score by start."""
    middle = [each.source for each in every].index(own.source)
    shown = every[max(0, min(middle - _MOST_ROWS // 2, len(every) - _MOST_ROWS)) :][:_MOST_ROWS]
    heights = [0.32 * (len(shown) + 2), 1.1]
    figure = Figure((9, sum(heights) + 0.7))
    bars, scores = figure.subplots(2, sharex=True, height_ratios=heights)
    begins, ends = reference.span
    bars.barh(0, ends - begins, 0.6, begins, color=_GREY)
    for row, each in enumerate(shown, 1):
        match = each.place.match
        if not match.found:
            place = bars.get_yaxis_transform()
            bars.text(0.01, row, "matches nowhere", transform=place, va="center", color=_GREY)
            continue
        colour = _GREEN if match.reliable else _AMBER
        for times in filter(None, (match.times, match.rival)):
            for part, alpha in (times.covering(*each.source.span), 0.3), (times, 1.0):
                starts, stops = np.transpose([part.span_of(s) for s in part.segments])
                bars.barh(row, stops - starts, 0.6, starts, color=colour, alpha=alpha, ec=colour)
    names = [source.name for source in (reference, *(each.source for each in shown))]
    names = [n if len(n) <= _LONGEST_NAME else f"…{n[1 - _LONGEST_NAME :]}" for n in names]
    bars.set_yticks(range(len(names)), names, parse_math=False, fontsize=9)
    bars.get_yticklabels()[1 + [each.source for each in shown].index(own.source)].set_weight("bold")
    bars.set_ylim(len(names) - 0.4, -0.6)
    bars.use_sticky_edges = False
    bars.set_title("Green: placed. Amber: in doubt. Pale: not verified.", fontsize=9, loc="left")
    if (curve := own.place.match.curve) is not None:
        scores.plot(*curve, color=_GREY, linewidth=0.8)
    scores.set(xlabel="Time in the reference (s)", ylabel="Score of\neach start")
    edge = 0.55 / figure.get_figheight()
    left = max(0.11, 0.03 + 0.0095 * max(map(len, names)))
    figure.subplots_adjust(left, edge, 0.98, 1 - 0.6 * edge, hspace=0.08)
    figure.savefig(path, dpi=100)
