"""The motion of each block between two grey frames."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from corrkit import Array
from corrkit_vision import loops

_UNCHANGED = 0.5  # grey levels from one frame to the next
_COARSER = 4  # the picture is shrunk by this much for the coarse flow
_SMALLEST = 8  # pixels across the coarsest picture, at least
_COARSEST_BLOCK, _COARSE_BLOCK = 2, 3  # pixels: small where a face is only a few across


class Frame:
    """A picture, with the forms that two pairs of frames both need."""

    def __init__(self, image: Array) -> None:
        self.image = image

    @cached_property
    def blurred(self) -> Array:
        """Lightly blurred, with a border of one pixel."""
        return loops.blurred(self.image)

    @cached_property
    def small(self) -> Array:
        """Shrunk for the coarse flow."""
        return loops.halved(loops.halved(self.image))

    @cached_property
    def pyramid(self) -> list[Array]:
        """The small picture, blurred, and its halves of halves; the coarsest first."""
        levels, image = list[Array](), self.small
        while min(image.shape) >= _SMALLEST:
            levels.insert(0, loops.blurred(image))
            image = loops.halved(image)
        return levels


def _in_blocks(flow: Array, grid: tuple[int, int], size: int) -> Array:
    blocks = cv2.resize(
        flow[: grid[0] * size, : grid[1] * size], grid[::-1], interpolation=cv2.INTER_AREA
    )
    return np.ascontiguousarray(np.moveaxis(blocks, -1, 0))


class BlockFlow:
    """Gives motion as (2, rows, columns) of right and down, in pixels."""

    def __init__(self, grid: tuple[int, int], size: int, damping: float) -> None:
        self._grid, self._size, self._damping = grid, size, damping
        self._still = np.zeros((2, *grid), np.float32)

    def lucas_kanade(self, before: Frame, after: Frame) -> Array:
        """One step in each block, which holds for motion of up to a pixel or two."""
        sums = loops.equations(before.blurred, after.blurred, self._still, self._size)
        return loops.solved(sums, self._still, self._still, self._damping)

    def compensated(self, before: Frame, after: Frame) -> Array:
        """The same step, taken after a coarse flow, so that it holds for fast motion too.

        It is damped towards the motion of the surroundings. Damping towards rest would slow each
        block by another amount, and a face that only moves would seem to deform. The surroundings'
        motion comes as two more planes; it carries plain parts of a thing along with the rest.
        """
        size, damping = self._size, self._damping
        guess = self.coarse(before, after, self._grid, size)
        around, guess, sums, shifts = loops.refined(
            before.blurred, after.blurred, guess, size, damping
        )
        # Plain ground beside a moving thing does not change, and must not be given its motion.
        camera = loops.camera_of(guess, sums, damping)
        guess = loops.where_changed(
            guess, camera, before.small, after.small, size / _COARSER, _UNCHANGED
        )
        return np.concatenate([loops.solved(sums, shifts, guess, damping), around])

    def coarse(self, before: Frame, after: Frame, grid: tuple[int, int], size: int) -> Array:
        """The motion of large things, from coarse to fine, at blocks of `size` pixels."""
        motion, side = np.zeros((2, 1, 1), np.float32), _COARSEST_BLOCK
        for a, b in zip(before.pyramid, after.pyramid, strict=True):
            last, side = side, _COARSE_BLOCK if a is before.pyramid[-1] else _COARSEST_BLOCK
            rows, columns = ((length - 2) // side for length in a.shape)
            guess = loops.resampled(motion, rows, columns, side / (2 * last), 2.0)
            motion = loops.refined(a, b, guess, side, self._damping)[0]
        return loops.resampled(motion, *grid, size / (_COARSER * side), float(_COARSER))

    def of_small(self, before: Frame, after: Frame) -> Array:
        """The coarse motion of each pixel of the small pictures, in their own pixels."""
        return self.coarse(before, after, before.small.shape, _COARSER) / np.float32(_COARSER)

    def dis(self, before: Frame, after: Frame) -> Array:
        """OpenCV's dense inverse search, averaged over each block."""
        flow: Array = np.zeros((*before.image.shape, 2), np.float32)
        method = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST)
        return _in_blocks(method.calc(before.image, after.image, flow), self._grid, self._size)

    def farneback(self, before: Frame, after: Frame) -> Array:
        """Farnebäck's dense flow, averaged over each block."""
        flow: Array = np.zeros((*before.image.shape, 2), np.float32)
        flow = cv2.calcOpticalFlowFarneback(
            before.image, after.image, flow, 0.5, 3, 15, 3, 5, 1.2, 0
        )
        return _in_blocks(flow, self._grid, self._size)
