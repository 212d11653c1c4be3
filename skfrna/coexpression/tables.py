"""The labelled tables of a fitted `WGCNATransformer`, rebuilt from its plain arrays."""

from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skfrna.coexpression.colors import color_hex, color_name
from skfrna.coexpression.correlation import Profiles
from skfrna.coexpression.projection import Projection
from skfrna.coexpression.settings import FIT_COLUMNS, MIN_SAMPLES, N_POWERS, Correlation, NetworkType, usual_power
from skfrna.cohort.names import gene_names
from skfrna.cohort.validation import check_choice, check_cohort, check_number
from skfrna.typing import Cohort, PerSample


class ModuleTables:
    """What can be read from fitted modules."""

    power: float | Literal["auto"]
    network: NetworkType
    correlation: Correlation
    min_coverage: float
    power_: float | None
    scale_free_values_: np.ndarray | None
    usable_: np.ndarray
    labels_: np.ndarray
    kme_values_: np.ndarray
    module_names_: list[str]
    module_sizes_: np.ndarray
    variance_explained_: np.ndarray
    # One entry for each gene of the first module, then of the second, and so on.
    members_: np.ndarray
    member_mean_: np.ndarray
    member_std_: np.ndarray
    loadings_: np.ndarray

    @property
    def modules_(self) -> dict[str, list[str]]:
        """Each meta-gene's name and its genes."""
        genes = gene_names(self)
        return {name: genes[members].tolist() for name, members in self._members().items()}

    @property
    def kme_(self) -> pd.DataFrame:
        """Genes × modules: each gene's correlation with each meta-gene; NaN for an unusable gene."""
        check_is_fitted(self)
        return pd.DataFrame(self.kme_values_, pd.Index(gene_names(self), name="gene"), self.module_names_, copy=True)

    @property
    def scale_free_(self) -> pd.DataFrame | None:
        """By power: the signed R² (``fit``), the slope and the connectivity ``k``. None if no network was built."""
        check_is_fitted(self)
        if self.scale_free_values_ is None:
            return None
        powers = pd.RangeIndex(1, N_POWERS + 1, name="power")
        return pd.DataFrame(self.scale_free_values_, powers, list(FIT_COLUMNS), copy=True)

    @property
    def summary_(self) -> pd.DataFrame:
        """By module: ``label``, ``color``, ``hex``, ``n_genes``, ``variance_explained`` and ``hub_gene``."""
        check_is_fitted(self)
        labels = range(1, len(self.module_names_) + 1)
        columns = {
            "label": labels,
            "color": [color_name(label) for label in labels],
            "hex": [color_hex(label) for label in labels],
            "n_genes": self.module_sizes_,
            "variance_explained": self.variance_explained_,
            "hub_gene": self.hub_genes(1)["gene"].to_numpy(),
        }
        return pd.DataFrame(columns, pd.Index(self.module_names_, name="module"))

    @property
    def genes_(self) -> pd.DataFrame:
        """By gene: its ``label``, ``module``, ``color`` and ``kme`` there. Also Cytoscape's node table."""
        check_is_fitted(self)
        own = self.kme_values_[np.arange(len(self.labels_)), self.labels_ - 1]
        columns = {
            "label": self.labels_,
            "module": np.array([None, *self.module_names_])[self.labels_],
            "color": np.array([color_name(label) for label in range(len(self.module_names_) + 1)])[self.labels_],
            "kme": np.where(self.labels_ > 0, own, np.nan),
        }
        return pd.DataFrame(columns, pd.Index(gene_names(self), name="gene"))

    def hub_genes(self, n_genes: int = 10) -> pd.DataFrame:
        """Each module's genes of highest kME (in an unsigned network, absolute kME): ``module``, ``gene``, ``kme``."""
        check_number("n_genes", n_genes, 1, whole=True)
        genes, rows = gene_names(self), []
        for column, (name, members) in enumerate(self._members().items()):
            kme = self.kme_values_[members, column]
            best = np.argsort(-np.abs(kme) if self.network == "unsigned" else -kme, kind="stable")[:n_genes]
            rows += [(name, genes[members[position]], kme[position]) for position in best]
        return pd.DataFrame(rows, columns=["module", "gene", "kme"])

    def coverage(self, X: Cohort) -> pd.DataFrame:
        """Samples × modules: the share of each module's genes that are not NaN in `X`."""
        values = check_cohort(self, X, reset=False)
        shares = self._projection().coverage(values)
        return pd.DataFrame(shares, X.index if isinstance(X, pd.DataFrame) else None, self.module_names_)

    def trait_correlations(self, X: Cohort, traits: pd.DataFrame | PerSample) -> pd.DataFrame:
        """Correlate the meta-genes of `X` with clinical traits.

        The tests count patients. A patient's samples are averaged, unless the trait varies more within patients than
        between them: then the correlation is that within patients.

        Parameters
        ----------
        X : DataFrame or array of shape (n_samples, n_genes)
        traits : DataFrame, Series or array
            Matched by sample id where both are labelled. It may hold NaN. A trait that is not a number gives
            one 0/1 trait for each level, named ``trait=level``.

        Returns
        -------
        DataFrame
            Indexed by ``module`` and ``trait``: ``correlation``, ``pvalue``, ``qvalue`` (Benjamini–Hochberg
            over the table) and ``n``, the number of patients.
        """
        from skfrna.coexpression.traits import correlate_traits, match_samples
        from skfrna.cohort.patients import patient_codes

        values = check_cohort(self, X, reset=False)
        meta_genes = self._projection().meta_genes(values, self.min_coverage)
        named = pd.DataFrame(meta_genes, columns=self.module_names_)
        return correlate_traits(named, match_samples(X, traits), patient_codes(X))

    def edge_list(self, X: Cohort, module: str | None = None, min_weight: float = 0.1) -> pd.DataFrame:
        """The strong links within one module, or within each, for Cytoscape.

        Parameters
        ----------
        X : DataFrame or array of shape (n_samples, n_genes)
            Usually the training cohort: the model does not keep its network.
        module : str, optional
        min_weight : float, default=0.1
            The lowest topological overlap to list.

        Returns
        -------
        DataFrame
            ``source``, ``target``, ``weight`` and ``module``, each module's strongest links first.
        """
        from skfrna.coexpression.overlap import overlap_among

        values = check_cohort(self, X, reset=False, min_samples=MIN_SAMPLES)
        check_number("min_weight", min_weight, 0, 1)
        if module is not None:
            check_choice("module", module, self.module_names_)
        power = self.power_ or (usual_power(len(values), self.network) if isinstance(self.power, str) else self.power)
        profiles = Profiles.of(values[:, self.usable_], self.correlation)
        genes, position, tables = gene_names(self), np.cumsum(self.usable_) - 1, []
        for name, members in self._members().items():
            if module in (None, name):
                overlap = overlap_among(profiles, position[members], self.network, power)
                source, target = np.nonzero(np.triu(overlap >= min_weight, 1))
                edges = {"source": genes[members[source]], "target": genes[members[target]]}
                table = pd.DataFrame({**edges, "weight": overlap[source, target], "module": name})
                tables.append(table.sort_values("weight", ascending=False, kind="stable"))
        return pd.concat(tables, ignore_index=True)

    def _members(self) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        return dict(zip(self.module_names_, np.split(self.members_, np.cumsum(self.module_sizes_)[:-1]), strict=True))

    def _projection(self) -> Projection:
        return Projection(self.module_sizes_, self.members_, self.member_mean_, self.member_std_, self.loadings_)
