"""Genes in, one meta-gene per co-expression module out."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, Self, get_args

import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_memory

from skfrna.coexpression.correlation import pearson
from skfrna.coexpression.devices import find_device
from skfrna.coexpression.settings import (
    MAX_POWER,
    MIN_SAMPLES,
    Correlation,
    ModuleSettings,
    NetworkSettings,
    NetworkType,
    measured_genes,
    varying_genes,
)
from skfrna.coexpression.signatures import match_signatures
from skfrna.coexpression.tables import ModuleTables
from skfrna.coexpression.tiles import Workers, thread_count
from skfrna.cohort.names import as_output, gene_names
from skfrna.cohort.validation import CohortEstimator, check_choice, check_cohort, check_number
from skfrna.exceptions import NoModuleError
from skfrna.numerics.moments import gene_moments
from skfrna.runtime.blas import one_blas_thread
from skfrna.schema import Schema
from skfrna.typing import Cohort, FloatArray, IntArray, NameArray, Outcome

if TYPE_CHECKING:
    from skfrna.coexpression.eigengenes import Eigengene, Eigengenes

# Blocks of about a hundred genes; smaller ones would hold no module.
_LEAST_MEMORY_GB = 1e-4


class WGCNATransformer(ModuleTables, TransformerMixin, CohortEstimator):
    """Find modules of co-expressed genes, as R's WGCNA does, and sum each one up as a meta-gene.

    A meta-gene is the first principal component of a module's standardised genes. It has variance 1 in the
    training cohort and rises with the module's expression. Its loadings are fixed in `fit`; a sample that
    lacks genes is projected on those it has. `X` is log expression and may hold NaN. A branch of the
    network that is no tighter than chance would make it is no module.

    Parameters
    ----------
    power : "auto" or float, default="auto"
        The power to which correlations are raised. "auto" takes the lowest of 1 to 20 that reaches
        `scale_free_fit`. If none does it takes 6 (7 for up to 40 samples, 8 for up to 30, 9 for under 20,
        unless that leaves no module), or twice that for a signed network.
    scale_free_fit : float, default=0.9
        The signed R² of the scale-free model that the power should reach.
    network : {"unsigned", "signed", "signed hybrid"}, default="unsigned"
        Whether similarity is ``|r|``, ``(1 + r) / 2`` or ``max(r, 0)``.
    correlation : {"pearson", "bicor"}, default="pearson"
        "bicor", the biweight midcorrelation, resists outlying samples.
    min_module_size : int, default=30
        With no more genes than this in all, they form one module.
    deep_split : {0, 1, 2, 3, 4}, default=2
        Higher values give more and smaller modules.
    merge_threshold : float, default=0.25
        Modules are merged while their meta-genes lie within this 1 − correlation.
    modules : dict, optional
        Each module's name and genes, in place of discovery. They may overlap.
    n_jobs : int, optional
        Threads. By default, as many as BLAS is set to use.
    min_kme : float, default=0.3
        Genes that correlate less with their meta-gene (module membership, or kME; its absolute value in an unsigned
        network) belong to no module, as in R's ``blockwiseModules``. A module that this leaves with under
        `min_module_size` genes is dissolved. 0 keeps every gene, as R's step-by-step analysis does.
    pam_stage : bool, default=True
        Whether genes outside every branch join the nearest module if it is near enough.
    min_coverage : float, default=0.1
        The share of a module's genes that a sample must have, or its meta-gene is NaN. It must also have
        three of them, or half of a module of under six.
    max_memory_gb : float, optional
        A budget for the network; 4 GB holds 23,900 genes. More genes are first clustered into blocks, which changes
        the modules. By default the network is built whole, or refused if it does not fit in memory.
    device : str, optional
        A torch device, such as "cuda", for the products of the topological overlap. "auto" takes a GPU if there is
        one with enough free memory, and logs a warning if it has too little; a named one that fails is an error. By
        default NumPy computes them, and torch is not loaded.
    memory : str or joblib.Memory, optional
        Where to cache the network, so that a search over the cut and the merging builds it once per fold.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    labels_ : ndarray of shape (n_genes,)
        Each gene's module: 0 is none and 1 the largest. Under `modules`, the first that lists the gene.
    unmerged_labels_ : ndarray of shape (n_genes,)
        The branches of the tree, before merging and before those that chance explains are dropped.
    usable_ : ndarray of shape (n_genes,)
        False for genes that are constant or missing in half of the samples; they stay unassigned.
    power_ : float or None
        The power used. This and the next three are None where no network was built.
    scale_free_reached_ : bool or None
        Whether any power reached `scale_free_fit`.
    linkage_ : ndarray of shape (n_genes - 1, 4) or None
        The gene tree in scipy's form. Blocks and unusable genes join at height 1.
    blocks_ : ndarray of shape (n_genes,) or None
        Each gene's block, from 1; 0 for an unusable gene.
    absent_genes_ : dict
        Under `modules`, the listed genes that could not be used.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> programs = np.repeat(rng.normal(size=(50, 2)), [60, 40], axis=1)
    >>> X = pd.DataFrame(programs + rng.normal(0, 0.5, (50, 100))).add_prefix("gene")
    >>> wgcna = WGCNATransformer().fit(X)
    >>> wgcna.summary_[["color", "n_genes"]]
                color  n_genes
    module
    M1      turquoise       60
    M2           blue       40
    >>> wgcna.transform(X).std().round(2).to_dict()
    {'M1': 1.0, 'M2': 1.0}
    """

    _takes_logs = True
    _takes_missing = True
    _proof_of_fit = "module_names_"
    _schema = Schema(
        mean="mean_",
        std="std_",
        usable="usable_",
        power="power_",
        scale_free_reached="scale_free_reached_",
        scale_free_values="scale_free_values_",
        linkage="linkage_",
        blocks="blocks_",
        absent_genes="absent_genes_",
        unmerged_labels="unmerged_labels_",
        labels="labels_",
        module_sizes="module_sizes_",
        members="members_",
        member_mean="member_mean_",
        member_std="member_std_",
        loadings="loadings_",
        variance_explained="variance_explained_",
        kme_values="kme_values_",
        module_names="module_names_",
        # Only in models saved before 0.5, which know each gene by one name.
        matches_exactly="matches_exactly_",
    )

    def __init__(
        self,
        power: float | Literal["auto"] = "auto",
        scale_free_fit: float = 0.9,
        network: NetworkType = "unsigned",
        correlation: Correlation = "pearson",
        min_module_size: int = 30,
        deep_split: int = 2,
        merge_threshold: float = 0.25,
        modules: Mapping[str, Iterable[str]] | None = None,
        n_jobs: int | None = None,
        *,
        min_kme: float = 0.3,
        pam_stage: bool = True,
        min_coverage: float = 0.1,
        max_memory_gb: float | None = None,
        device: str | None = None,
        memory: str | Memory | None = None,
        verbose: bool = False,
    ) -> None:
        self.power = power
        self.scale_free_fit = scale_free_fit
        self.network = network
        self.correlation = correlation
        self.min_module_size = min_module_size
        self.deep_split = deep_split
        self.merge_threshold = merge_threshold
        self.modules = modules
        self.n_jobs = n_jobs
        self.min_kme = min_kme
        self.pam_stage = pam_stage
        self.min_coverage = min_coverage
        self.max_memory_gb = max_memory_gb
        self.device = device
        self.memory = memory
        self.verbose = verbose

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Find the modules and fix each meta-gene's loadings."""
        self._check_parameters()
        workers = Workers(thread_count(self.n_jobs), self.verbose, find_device(self.device))
        with one_blas_thread():
            return self._fit(X, workers)

    def _fit(self, X: Cohort, workers: Workers) -> Self:
        # Only fit needs this and discovery, which loads numba.
        from skfrna.coexpression.eigengenes import Eigengenes, module_members

        values = check_cohort(self, X, reset=True, min_samples=MIN_SAMPLES)
        moments = gene_moments(values)
        self.mean_, self.std_ = moments.mean, np.sqrt(moments.variance)
        measured = measured_genes(moments, len(values))
        self.usable_ = measured & varying_genes(moments)
        if not self.usable_.any():
            raise ValueError("Every gene of X is constant, or missing in half of the samples or more.")
        self.power_: float | None = None
        self.scale_free_reached_: bool | None = None
        self.scale_free_values_: np.ndarray | None = None
        self.linkage_: np.ndarray | None = None
        self.blocks_: np.ndarray | None = None
        self.absent_genes_: dict[str, list[str]] = {}
        eigengenes = Eigengenes(values, workers)

        if self.modules is not None:
            members, self.absent_genes_ = match_signatures(
                self.modules, gene_names(self), self.usable_, self.min_coverage
            )
            self.labels_ = np.zeros(values.shape[1], np.int64)
            for label, genes in reversed(list(enumerate(members.values(), 1))):
                self.labels_[genes] = label
            self.unmerged_labels_ = self.labels_
        else:
            if self.usable_.sum() <= self.min_module_size:
                self.labels_ = self.unmerged_labels_ = self.usable_.astype(np.int64)
            else:
                self._discover(int(np.sum(measured & ~self.usable_)), eigengenes, workers)
            members = {f"M{label}": genes for label, genes in enumerate(module_members(self.labels_), 1)}
        self._fix_loadings(values, eigengenes.of(members.values()), list(members.values()))
        self.module_names_ = list(members)
        return self

    def transform(self, X: Cohort) -> Cohort:
        """Each sample's meta-genes; NaN where it has too few of a module's genes."""
        values = check_cohort(self, X, reset=False)
        return as_output(self, X, self._projection().meta_genes(values, self.min_coverage))

    def score(self, X: Cohort, y: Outcome | None = None) -> float:
        """The share of the standardised variance of `X` that the modules predict, each gene from the rest of its own.

        On held-out samples this penalises both lumping and splitting, and needs no labels.
        """
        values = check_cohort(self, X, reset=False)
        total = np.nansum(((values - self.mean_)[:, self.usable_] / self.std_[self.usable_]) ** 2)
        return self._projection().squared_error_saved(values) / total if total else 0.0

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """The names of the meta-genes: ``M1``, ``M2``, … or those given in `modules`."""
        check_is_fitted(self)
        gene_names(self, input_features)
        return np.array(self.module_names_, dtype=object)

    def _check_parameters(self) -> None:
        if isinstance(self.power, str):
            check_choice("power, if not a number,", self.power, ["auto"])
        else:
            check_number("power", self.power, 1, MAX_POWER)
        check_number("scale_free_fit", self.scale_free_fit, 0, 1)
        check_choice("network", self.network, get_args(NetworkType))
        check_choice("correlation", self.correlation, get_args(Correlation))
        check_number("min_module_size", self.min_module_size, 2, whole=True)
        check_number("deep_split", self.deep_split, 0, 4, whole=True)
        check_number("merge_threshold", self.merge_threshold, 0, 1)
        check_number("min_kme", self.min_kme, 0, 1)
        check_choice("pam_stage", self.pam_stage, [True, False, np.True_, np.False_])
        check_number("min_coverage", self.min_coverage, 0, 1)
        if self.max_memory_gb is not None:
            check_number("max_memory_gb", self.max_memory_gb, _LEAST_MEMORY_GB)

    def _discover(self, n_constant: int, eigengenes: "Eigengenes", workers: Workers) -> None:
        from skfrna.coexpression.discovery import Resources, discover_modules

        settings = NetworkSettings(
            correlation=self.correlation,
            network=self.network,
            power=None if isinstance(self.power, str) else self.power,
            scale_free_fit=self.scale_free_fit,
            n_isolated=n_constant,
        )
        cut = ModuleSettings(
            min_size=self.min_module_size,
            deep_split=self.deep_split,
            pam_stage=self.pam_stage,
            merge_threshold=self.merge_threshold,
            min_kme=self.min_kme,
        )
        max_bytes = None if self.max_memory_gb is None else self.max_memory_gb * 1e9
        using = Resources(workers, check_memory(self.memory), max_bytes, may_fall_back=self.device == "auto")
        found = discover_modules(eigengenes, np.flatnonzero(self.usable_), settings, cut, using)
        if not found.labels.any():
            raise NoModuleError(
                f"No module was found among {self.usable_.sum()} genes: no branch is large, distinct and more "
                f"correlated than noise is in {len(eigengenes.values)} samples.",
                advice=f"Try a lower min_module_size (now {self.min_module_size}), a higher deep_split "
                f"(now {self.deep_split}), a lower min_kme (now {self.min_kme}) or another power (now {found.power}), "
                "or name the modules in modules=.",
            )
        self.power_, self.scale_free_values_ = found.power, found.scale_free
        self.scale_free_reached_ = found.scale_free_reached
        self.linkage_, self.blocks_ = found.linkage, found.blocks
        self.labels_, self.unmerged_labels_ = found.labels, found.unmerged_labels

    def _fix_loadings(self, values: FloatArray, eigengenes: list["Eigengene"], members: list[IntArray]) -> None:
        self.module_sizes_ = np.array([len(genes) for genes in members])
        self.members_ = np.concatenate(members)
        self.member_mean_ = np.concatenate([module.mean for module in eigengenes])
        self.member_std_ = np.concatenate([module.std for module in eigengenes])
        self.loadings_ = np.concatenate([module.loadings for module in eigengenes])
        self.variance_explained_ = np.array([np.mean(module.loadings**2) for module in eigengenes])
        self.kme_values_ = pearson(values, np.column_stack([module.scores for module in eigengenes]))
        self.kme_values_[~self.usable_] = np.nan
        if np.isnan(values).any():
            # The loadings come from imputed values, while transform leaves the missing ones out.
            spread = np.sqrt(gene_moments(self._projection().meta_genes(values, self.min_coverage)).variance)
            self.loadings_ *= np.repeat(np.where(spread > 0, spread, 1), self.module_sizes_)
