"""The three surfaces that samples are laid out on, and distances within them."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from skfrna.runtime.kernels import compiled
from skfrna.typing import FloatArray

GeometryName: TypeAlias = Literal["euclidean", "spherical", "hyperbolic"]


class Geometry(NamedTuple):
    """A surface of constant curvature: the plane, the unit sphere or the unit hyperboloid (t, x, y).

    Chords, the straight lines through the surrounding (for the hyperboloid, Minkowski) space, are in the
    same order as distances along the surface and far cheaper, so neighbours are found by chord.
    """

    curvature: int
    radius: float  # UMAP's units of length in one unit of the surface
    metric: str  # umap-learn's name for its distance

    def squared_chords(self, points: FloatArray, others: FloatArray) -> FloatArray:
        """The squared chord from each of `points` to each of `others`, in float32."""
        chords = np.empty((len(points), len(others)), np.float32)
        _fill_chords(self._on_surface(points), self._on_surface(others), self.curvature, chords)
        return chords

    def arc(self, squared_chords: FloatArray) -> FloatArray:
        """The distance along the surface that goes with each squared chord."""
        chords = np.sqrt(squared_chords)
        if self.curvature > 0:
            return 2 * np.arcsin(np.minimum(chords / 2, 1))
        return 2 * np.arcsinh(chords / 2) if self.curvature else chords

    def _on_surface(self, points: FloatArray) -> FloatArray:
        """Rows t, x and y in float64, without the rounding that took the points off the surface."""
        rows = np.zeros((3, len(points)))
        rows[-points.shape[1] :] = points.T
        if self.curvature > 0:
            rows /= np.linalg.norm(rows, axis=0)
        elif self.curvature < 0:
            rows[0] = np.sqrt(1 + rows[1] ** 2 + rows[2] ** 2)
        return rows


# A sphere of radius 1 is too small for UMAP's similarity curve: neighbourhoods crowd into one another.
GEOMETRIES: dict[GeometryName, Geometry] = {
    "euclidean": Geometry(0, 1.0, "euclidean"),
    "spherical": Geometry(1, 2.0, "haversine"),
    "hyperbolic": Geometry(-1, 1.0, "hyperboloid"),
}


@compiled()
def _fill_chords(a: FloatArray, b: FloatArray, curvature: int, chords: FloatArray) -> None:
    for i in range(a.shape[1]):
        t, x, y = a[0, i], a[1, i], a[2, i]
        for j in range(b.shape[1]):
            dt, dx, dy = b[0, j] - t, b[1, j] - x, b[2, j] - y
            chords[i, j] = abs(dx * dx + dy * dy + curvature * dt * dt)
