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
    """A curve for the report, with a vertical line at `mark` if there is one."""

    title: str
    x_label: str
    x: list[float]
    y: list[float]
    mark: float | None = None


@dataclass(frozen=True)
class Answer:
    """What a head found: a plain sentence, the keys of its JSON line, and things to look at.

    `picture` names the file, among those the head wrote, that best shows the answer.
    """

    sentence: str
    values: dict[str, Any]
    picture: str | None = None
    charts: list[Chart] = field(default_factory=list)


class Head(Component):
    """The last step of a recipe."""

    kind: ClassVar[Kind] = "head"

    def jobs(self, job: Job) -> list[Job]:
        """The jobs that the head will really score, if it adapts the recipe; for ``--dry-run``."""
        return [job]

    @abstractmethod
    def answer(self, job: Job) -> Answer:
        """Analyse one recording, and write any files into ``job.folder``."""
