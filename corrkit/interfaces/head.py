"""Heads: from a recording's streams to an answer, files and pictures."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from corrkit.interfaces.component import Component
from corrkit.plugin.hooks import Kind

if TYPE_CHECKING:
    from corrkit import Job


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
    """

    sentence: str
    values: dict[str, Any]
    picture: str | None = None
    charts: list[Chart] = field(default_factory=list)


class Head(Component):
    """The last step of a recipe: it turns a job into an answer, files and pictures.

    Subclasses set `name`, declare their parameters as annotated fields, and implement `answer`.
    """

    kind: ClassVar[Kind] = "head"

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
