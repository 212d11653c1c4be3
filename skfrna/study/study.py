"""The whole study, as one estimator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skfrna.analysis.results import Results
from skfrna.analysis.settings import Settings
from skfrna.typing import FilePath, Model

if TYPE_CHECKING:
    from skfrna.analysis.discovery import DiscoveryCohort, Given
    from skfrna.analysis.outcome import StudyOutcome
    from skfrna.analysis.validation_cohorts import ValidationCohort
    from skfrna.prognosis import Validation

_FITTED = [field.name for field in fields(Results) if field.name != "settings"]


class Study(Settings, BaseEstimator):
    """All that ``skfrna run`` does: subtypes, modules, their genes and pathways, and a validated risk model.

    Each parameter is the command's option of the same name. Those that name columns name annotations of the cohort.
    What the study decides about its input is logged to the logger ``skfrna``, and stands in the report.

    Parameters
    ----------
    outcome : str, optional
        What to predict. Without it no risk model is fitted.
    event : label or list of labels, optional
        The labels that count as the event. Only 0 and 1, booleans, cBioPortal's codes and plain words go without.
    time : str, optional
        The time to the event or to the end of follow-up. With it the risk model is a survival model.
    horizon : float, optional
        Predict the event by this time instead, with the paper's classifier and weights for censoring.
    batch : str, optional
        Removed from the expression, a term in each test of genes, and held out whole in cross-validation.
    patient : str, optional
        Whose sample it is; by default the annotation ``patient``. Near copies are one patient in any case.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        What the values are. Where they fit two scales, the study asks.
    unknown : label or list of labels, optional
        Further labels of the outcome that mean unknown.
    follow_up : str, optional
        The end of follow-up for those without an event, if `time` is empty for them.
    times : list of float, optional
        When to judge a survival model's risks; by default at two round times that the follow-up supports.
    remove, preserve : str or list of str, optional
        Technical annotations to remove beside the batch, and biology to keep while doing so.
    hold_out : str, optional
        Groups to hold out in cross-validation in place of the batches, such as hospitals.
    grade : str, optional
        A clinical score to compare the model with, adjust for and stratify by.
    covariates : str or list of str, optional
        Further predictors. A sample that lacks one takes no part in the risk model.
    traits : str or list of str, optional
        Further annotations to compare the subtypes and modules with.
    compare : str, optional
        Test each gene and gene set for a difference between the groups of this annotation, or for a trend with it.
    reference : str, optional
        The group that the others are compared with; by default the first in sorted order.
    exclude : str or list of str, optional
        Samples to leave out.
    validation_scale : str, default="auto"
        The scale of the validation cohorts.
    common_genes : bool, default=False
        Use only the genes that every cohort measures.
    gene_sets : dict of name to genes, optional
        Sets to score in each sample, and to test the subtypes and modules for. See :func:`skfrna.io.read_gmt`.
    clusters : int, optional
        The number of subtypes; by default the data decide.
    top_genes : int, default=5000
        The most variable genes from which subtypes, modules and the risk are learned. Tests of genes use all.
    min_module_size : int, default=30
    whole_models : bool, default=False
        Whether `write` saves the models with their training samples, rather than :func:`skfrna.for_sharing`.
    seed : int, default=0
    jobs : int, default=-1
        The cores to use; by default all.
    quiet : bool, default=False
        Show no progress bar.

    Attributes
    ----------
    tables_ : dict of str to DataFrame
        Each table, under the name of its CSV file.
    subtype_model_, risk_model_ : Pipeline
        From observed values to a subtype, and to a risk. The second is None without an outcome.
    expression_ : DataFrame
        The log expression that the subtypes and modules come from, which `preparation_` makes.
    preparation_ : Pipeline
    clusterer_ : ConsensusUMAPClusterer
    network_ : WGCNATransformer or None
    cross_validation_, validation_ : Validation or None
        The evidence from held-out folds, and from the further cohorts.
    samples_, outcome_, cohorts_
        How the discovery cohort, its outcome and each validation cohort were read.

    Examples
    --------
    >>> from skfrna import annotate, datasets
    >>> cohort = datasets.make_ffpe_cohort(90, 400, random_state=0)
    >>> study = Study(batch="batch", quiet=True).fit(annotate(cohort.counts, cohort.clinical))
    >>> len(study.tables_["subtype_summary"])
    3
    """

    tables_: dict[str, pd.DataFrame]
    subtype_model_: Pipeline
    risk_model_: Pipeline | None
    expression_: pd.DataFrame
    preparation_: Pipeline
    clusterer_: Model
    network_: Model | None
    cross_validation_: "Validation | None"
    validation_: "Validation | None"
    samples_: "DiscoveryCohort"
    outcome_: "StudyOutcome | None"
    cohorts_: "dict[str, ValidationCohort]"

    def fit(self, X: "Given", cohorts: "Mapping[str, Given] | None" = None) -> Self:
        """Run the analysis.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_genes)
            With its annotations (see :func:`skfrna.annotate`); or the result of :func:`skfrna.io.read_cohort`.
        cohorts : dict of name to cohort, optional
            Further cohorts, annotated under the same names, on which to validate the risk model.
        """
        # Here, so that scoring a new patient does not wait for the imports of every method.
        from skfrna.analysis.stages import analyse

        if not isinstance(cohorts, Mapping | None):
            raise TypeError("cohorts must be a dict of name to cohort. The outcome is an annotation: see outcome=.")
        results = analyse(X, cohorts or {}, self)
        for name in _FITTED:
            setattr(self, f"{name}_", getattr(results, name))
        return self

    def write(self, folder: FilePath, *, inputs: Iterable[FilePath] = (), command: Sequence[str] | None = None) -> None:
        """Write the tables, the expression, the models, the figures, the report and a record of the run.

        Parameters
        ----------
        folder : path
            A new folder, or that of an earlier run, whose own files are replaced and no others.
        inputs : paths, optional
            The files that the study came from. ``run.json`` records their checksums.
        command : list of str, optional
            The command line, for ``run.json``.
        """
        from skfrna.report.folder import write_folder

        check_is_fitted(self)
        write_folder(self._results(), folder, inputs=inputs, command=command)

    def _results(self) -> Results:
        return Results(settings=self, **{name: getattr(self, f"{name}_") for name in _FITTED})
