"""What to change in the copy of a file, and what came of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corrkit.errors import UsageError


@dataclass(frozen=True)
class Stretch:
    """A span of the picture's time in which the sound is late by an offset that changes steadily.

    The sound that belongs at the time t is found at ``t + offset_at(t)``.

    Parameters
    ----------
    start, stop : float
        Seconds. By default, the whole recording.
    offset : float
        Seconds by which the sound is late at `start`; negative if it is early.
    drift : float
        Seconds by which the offset grows in each second.
    channel : int, optional
        The only channel that it holds for, from 0.
    """

    start: float = 0.0
    stop: float | None = None
    offset: float = 0.0
    drift: float = 0.0
    channel: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise UsageError(f"a stretch cannot last from {self.start:g} to {self.end:g} s")
        if self.stop == math.inf:  # which a recipe cannot hold
            object.__setattr__(self, "stop", None)
        if not (math.isfinite(self.offset) and -1 < self.drift < math.inf):
            raise UsageError("a stretch needs a finite offset, and a finite drift above -1")

    @property
    def end(self) -> float:
        """`stop`, or infinity if there is none."""
        return math.inf if self.stop is None else self.stop

    def offset_at(self, time: float) -> float:
        """The offset at a time.

        Parameters
        ----------
        time : float
            Seconds.

        Returns
        -------
        float
        """
        return self.offset + self.drift * (time - self.start)


@dataclass(frozen=True)
class SoundEdit:
    """A change to one sound track, for `Modality.write_copy`.

    One stretch that covers the whole track changes only timestamps, unless it drifts and the file
    has other sound tracks. In every other case the track is encoded again, in its own codec.

    Parameters
    ----------
    stretches : sequence of Stretch
        The offsets to take out. What they do not cover stays where it is.
    track : int, optional
        Which sound track, from 0. By default, the one that a player chooses.
    source : str, optional
        Another file, whose sound takes the track's place, or is added if there is no track.
    source_track : int, optional
        Which of that file's sound tracks.
    encode : bool
        Encode the sound in the track's codec, even if its packets could be copied.
    """

    stretches: Sequence[Stretch] = ()
    track: int | None = None
    source: str | None = None
    source_track: int | None = None
    encode: bool = False


@dataclass(frozen=True)
class Copy:
    """A file that `Modality.write_copy` wrote.

    Parameters
    ----------
    path : Path
    delay : float
        Seconds by which its picture begins later than the original's, to make room for sound.
    encoded : tuple of str
        The codec of each track that was encoded, and not copied.
    left_out : tuple of str
        What its container could not hold, such as ``"a data track"``.
    """

    path: Path
    delay: float = 0.0
    encoded: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    @property
    def remark(self) -> str:
        """A sentence, after a space, on what was left out; empty if nothing was."""
        return f" It lacks {', '.join(self.left_out)}." if self.left_out else ""
