"""Recognise training samples by their counts, so that none is ever predicted from its own profile."""

from typing import NamedTuple

import numpy as np

_N_MARKERS = 96
_LEAST_EVIDENCE = 6


class Match(NamedTuple):
    """Each row's position among the training samples (-1 if new), and whether it came back `unchanged`."""

    position: np.ndarray
    unchanged: np.ndarray


def choose_markers(counts: np.ndarray) -> np.ndarray:
    """The genes whose counts tell samples apart best: those counted most often, then the most abundant."""
    return np.lexsort((-np.nansum(counts, axis=0), -(counts > 0).sum(axis=0)))[:_N_MARKERS]


def checksums(counts: np.ndarray, design: np.ndarray) -> np.ndarray:
    """One number per row that changes with any count, gap or annotation."""
    logs = np.log1p(np.nan_to_num(counts.astype(np.float32), nan=-0.5), dtype=float)
    return logs @ np.sin(np.arange(1, logs.shape[1] + 1)) + design @ np.cos(np.arange(design.shape[1]))


def recognise(
    marks: np.ndarray, sums: np.ndarray, known_marks: np.ndarray, known_sums: np.ndarray, prefer_unchanged: bool = True
) -> Match:
    """Match rows to the first known sample with the same marker counts, wherever both have them."""
    marks = marks.astype(np.float32)
    position, unchanged = np.full(len(marks), -1), np.zeros(len(marks), bool)
    for first in range(0, len(marks), 256):
        block = marks[first : first + 256]
        differs = np.zeros((len(block), len(known_marks)), bool)
        for mine, theirs in zip(block.T[:4, :, None], known_marks.T[:4].copy(), strict=True):
            differs |= np.abs(mine - theirs) > 0
        rows, known = np.nonzero(~differs)
        evidence = np.zeros(len(rows), int)
        for mine, theirs in zip(block.T, known_marks.T, strict=True):
            agrees = ~(np.abs(mine[rows] - theirs[known]) > 0)
            rows, known = rows[agrees], known[agrees]
            evidence = evidence[agrees] + (mine[rows] * theirs[known] > 0)
        same = np.abs(sums[first + rows] - known_sums[known]) < 1e-8
        # The last assignment wins: unchanged samples over others, and early ones over later.
        order = np.lexsort((-known, same & prefer_unchanged))
        order = order[(same | (evidence >= _LEAST_EVIDENCE))[order]]
        position[first + rows[order]], unchanged[first + rows[order]] = known[order], same[order]
    return Match(position, unchanged)
