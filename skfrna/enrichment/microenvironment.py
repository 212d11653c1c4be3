"""Each sample's immune and stromal content."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.names import as_output, first_few, gene_names, refuse_duplicates
from skfrna.cohort.validation import CohortEstimator, check_cohort
from skfrna.decisions import recording
from skfrna.enrichment.membership import NAMING_ADVICE, GeneLists, check_gene_lists, membership
from skfrna.enrichment.scorer import GeneSetScorer, scorable_in_human
from skfrna.exceptions import FewGenesError
from skfrna.genome import hallmarks, microenvironment_markers
from skfrna.numerics.moments import gene_moments
from skfrna.schema import Schema
from skfrna.typing import Cohort, FloatArray, NameArray, Outcome


class MicroenvironmentScorer(TransformerMixin, CohortEstimator):
    """Score each sample for MCP-counter's ten cell populations, and for its immune and stromal content as a whole.

    A population's score is the mean log2 expression of its markers (Becht et al. 2016). A missing marker counts as
    lying as far from its training mean as the population's other markers do.

    ``non_tumour`` is built as the ESTIMATE score is (Yoshihara et al. 2013): the sum of the ssGSEA scores of an immune
    and a stromal gene set. The sets are MCP-counter's markers of each kind, joined with the hallmarks of allograft
    rejection and of epithelial-mesenchymal transition.

    These are scores, not fractions: compare one column between samples. They mean nothing in blood cancers, whose
    tumour cells are immune cells, and a sarcoma's own cells count as stroma.

    Parameters
    ----------
    markers : dict of population to genes, optional
        Other populations to score. ``non_tumour`` stays the same.

    Attributes
    ----------
    coverage_ : DataFrame
        For every population: ``n_genes`` and the ``n_found`` among the training genes. One with none has no column.
    content_scorer_ : GeneSetScorer or None
        The scorer of the immune and the stromal set. None if either has too few genes in the training cohort, and
        then there is no ``non_tumour``.

    Examples
    --------
    The input is normalised log2 expression of all genes, such as :class:`~skfrna.CountNormalizer` gives.

    >>> X = pd.DataFrame({"CD3D": [6.5, 1.5], "CD5": [4.5, 0.5], "COL1A1": [8.2, 12.4]}, ["hot", "cold"])
    >>> MicroenvironmentScorer().fit_transform(X)
          T cells  Fibroblasts
    hot       5.5          8.2
    cold      1.0         12.4
    """

    content_scorer_: GeneSetScorer | None

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "coverage_"
    _schema = Schema(members="members_", means="means_", content_scorer="content_scorer_", coverage="coverage_")

    def __init__(self, markers: GeneLists | None = None) -> None:
        self.markers = markers

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Find the markers among the genes of `X`, and their mean expression."""
        markers = microenvironment_markers() if self.markers is None else check_gene_lists("markers", self.markers)
        populations = pd.Index([str(name) for name in markers], name="population")
        refuse_duplicates(populations.append(pd.Index(["non_tumour"])), "names of populations")
        values = check_cohort(self, X, reset=True)
        genes = gene_names(self)
        measured = np.flatnonzero(~np.isnan(values).all(axis=0))
        found, n_genes = membership(markers.values(), genes[measured], of="the microenvironment's markers")
        if not found.nnz:
            raise FewGenesError(
                f"X has no marker of any population. It has {first_few(genes[measured])}; the markers are "
                f"{first_few(chain(*markers.values()))}.",
                advice=NAMING_ADVICE,
            )
        self.members_ = measured[found.indices]
        self.means_ = gene_moments(values[:, self.members_]).mean
        self.content_scorer_ = None
        # Its sets are no choice of the user's, and hold the markers that are on the record already.
        with suppress(FewGenesError), recording():
            scorer = GeneSetScorer(_content_sets()).fit(self._named(values))
            self.content_scorer_ = scorer if scorer.coverage_["scored"].all() else None
        self.coverage_ = pd.DataFrame({"n_genes": n_genes, "n_found": np.diff(found.indptr)}, populations)
        return self

    def transform(self, X: Cohort) -> Cohort:
        """Samples × populations, and ``non_tumour``."""
        values = check_cohort(self, X, reset=False)
        sizes = self.coverage_["n_found"].to_numpy()
        populations = np.split(np.arange(len(self.members_)), np.cumsum(sizes[sizes > 0])[:-1])
        deviations = values[:, self.members_] - self.means_
        scores = [gene_moments(deviations[:, own].T).mean + self.means_[own].mean() for own in populations]
        if self.content_scorer_ is not None:
            scores.append(np.asarray(self.content_scorer_.transform(self._named(values))).sum(axis=1))
        return as_output(self, X, np.column_stack(scores))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """The populations that have a marker, and ``non_tumour``."""
        check_is_fitted(self)
        gene_names(self, input_features)
        populations = self.coverage_.index[self.coverage_["n_found"] > 0].tolist()
        return np.array(populations if self.content_scorer_ is None else [*populations, "non_tumour"], dtype=object)

    def _named(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=gene_names(self), copy=False)


def has_microenvironment_markers(genes: Iterable[str]) -> bool:
    """Whether `genes` are human, and enough for ``MicroenvironmentScorer()`` to give populations and ``non_tumour``.

    >>> has_microenvironment_markers(["ESR1", "MKI67", "CD3D"])
    False
    """
    markers = list(chain(*microenvironment_markers().values()))
    return bool(scorable_in_human(_content_sets() | {"markers": markers}, genes).all())


def _content_sets() -> dict[str, list[str]]:
    markers, pathways = microenvironment_markers(), hallmarks()
    stromal = markers.pop("Endothelial cells") + markers.pop("Fibroblasts")
    return {
        "immune": [*chain(*markers.values()), *pathways["HALLMARK_ALLOGRAFT_REJECTION"]],
        "stromal": [*stromal, *pathways["HALLMARK_EPITHELIAL_MESENCHYMAL_TRANSITION"]],
    }
