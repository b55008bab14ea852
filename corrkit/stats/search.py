"""The parameters of a significance test."""

from pydantic import Field

from corrkit.interfaces.component import Parameters
from corrkit.timebase.durations import Length


class Search(Parameters):
    """The parameters of the search over cells and lags, and of its significance test.

    `significance` takes them as keywords, and a recipe in its table ``search``.
    """

    max_lag: Length = Field(default=0, description="How far either side may be late.")
    level: float = Field(default=0.05, gt=0, lt=1, description="The false-alarm rate allowed.")
    surrogates: int = Field(default=999, ge=19, le=1_000_000, description="Draws of the null.")
    seed: int = Field(default=0, ge=0)
    neighbours: float = Field(
        default=0.0, ge=0, description="Pool each cell with those within about this many cells."
    )
    floor: float = Field(
        default=0.0,
        ge=0,
        description="Add this much of the busiest cells' spread to all, to mute quiet ones.",
    )
    roving: bool = Field(
        default=False, description="Also look for a source that changes its cell over time."
    )
    distinct: str | None = Field(
        default=None,
        description="A cell dim, such as 'channel': skip pairs with one label in its _x and _y.",
    )
