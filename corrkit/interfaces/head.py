"""Heads: from a recording's streams to an answer, files and pictures."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from corrkit.interfaces.component import Component
from corrkit.plugin.hooks import Kind

if TYPE_CHECKING:
    from corrkit import Job, Recipe

Verdict = Literal["pass", "fail", "unknown"]


@dataclass(frozen=True)
class Chart:
    """A curve for the report.

    Parameters
    ----------
    title, x_label : str
    x, y : list of float
        Its points.
    mark : float, optional
        The x of a vertical line.
    """

    title: str
    x_label: str
    x: list[float]
    y: list[float]
    mark: float | None = None


@dataclass(frozen=True)
class Column:
    """A column of the report.

    Parameters
    ----------
    key : str
        A key of the answer's values. A list shows its length, and a point its coordinates.
    heading : str
        With the unit, such as ``"Offset (ms)"``.
    digits : int, optional
        The decimal places of a number; by default, three significant figures.
    """

    key: str
    heading: str
    digits: int | None = None


@dataclass(frozen=True)
class Interval:
    """A span of time on the report's timeline.

    Parameters
    ----------
    start, end : float
        Seconds.
    label : str
        What holds there, such as ``"500 ms late"``.
    verdict : {"pass", "fail", "unknown"}, optional
        Gives its colour.
    lane : str
        Intervals with another lane, such as a second track's, get a strip of their own.
    """

    start: float
    end: float
    label: str
    verdict: Verdict | None = None
    lane: str = ""

    def __post_init__(self) -> None:
        _check_verdict(self.verdict)


@dataclass(frozen=True)
class Preview:
    """A short video of a fault for the report, and perhaps one of the same span once mended.

    Parameters
    ----------
    label : str
        Where and what the fault is.
    before, after : str
        The names of MP4 files that the head wrote. `after` is optional.
    """

    label: str
    before: str
    after: str | None = None


def _check_verdict(verdict: str | None) -> None:
    if verdict not in (None, *get_args(Verdict)):
        raise ValueError(f"a verdict is 'pass', 'fail' or 'unknown', not {verdict!r}")


@dataclass(frozen=True)
class Answer:
    """What a head found.

    Parameters
    ----------
    sentence : str
        The answer in plain words.
    values : dict
        The keys of its line of JSON.
    picture : str, optional
        The name of the file, among those the head wrote, that best shows the answer.
    charts : list of Chart
        For the report.
    verdict : {"pass", "fail", "unknown"}, optional
        Becomes the key ``verdict``. The report counts and filters by it, and ``--check`` reads it.
    severity : float
        Among answers with one verdict, the report shows the most severe first.
    timeline : list of Interval
        Drawn as a strip, from the earliest start to the latest end.
    previews : list of Preview
        Played in the report.
    """

    sentence: str
    values: dict[str, Any]
    picture: str | None = None
    charts: list[Chart] = field(default_factory=list)
    verdict: Verdict | None = None
    severity: float = 0.0
    timeline: list[Interval] = field(default_factory=list)
    previews: list[Preview] = field(default_factory=list)

    def __post_init__(self) -> None:
        _check_verdict(self.verdict)


class Head(Component):
    """The last step of a recipe: it turns a job into an answer, files and pictures.

    Subclasses set `name`, declare their parameters as annotated fields, and implement `answer`.
    """

    kind: ClassVar[Kind] = "head"
    columns: ClassVar[tuple[Column, ...]] = ()
    """What the report's table shows; by default, the first few single values."""
    points: ClassVar[tuple[str, ...]] = ("peak",)
    """The keys whose values are ``[x, y]``. Each becomes two columns of ``summary.csv``."""
    gives_verdict: ClassVar[bool] = False
    """Whether its answers have a verdict, which ``--check`` needs."""
    failures: ClassVar[tuple[str, ...]] = ()
    """The keys that say why some of the work was not done. If one is set, the exit status is 1."""

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        """The settings that have no effect on this head. A user who gives one is refused.

        Parameters
        ----------
        recipe : Recipe

        Returns
        -------
        dict
            For each dotted key, which covers the keys within it, a reason that follows the head's
            name: ``{"search": "tests nothing"}``. By default the head uses every setting.
        """
        return {}

    def jobs(self, job: Job) -> list[Job]:
        """The jobs that the head will score, if it adapts the recipe. ``--dry-run`` times these.

        Parameters
        ----------
        job : Job

        Returns
        -------
        list of Job
        """
        return [job]

    def scores_windows(self, job: Job) -> bool:
        """Whether the head scores a job's windows. If not, ``--dry-run`` counts only its streams.

        Parameters
        ----------
        job : Job
            One of `jobs`.

        Returns
        -------
        bool
        """
        return True

    @abstractmethod
    def answer(self, job: Job) -> Answer:
        """Analyse one recording, and write any files into ``job.folder``.

        Parameters
        ----------
        job : Job

        Returns
        -------
        Answer
        """
