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
    from skfrna.analysis.outcome import StudyOutcome
    from skfrna.analysis.screening import Given, StudyCohort
    from skfrna.analysis.validation_cohorts import ValidationCohort
    from skfrna.prognosis import Validation

_FITTED = [field.name for field in fields(Results) if field.name != "settings"]


class Study(Settings, BaseEstimator):
    """All that ``skfrna run`` does: subtypes, modules, their genes and pathways, and a validated risk model.

    Each parameter is the command's option of the same name. Those that name columns name annotations of the cohort.
    Whatever the study leaves out, merges or assumes is a row of `decisions_`, and is logged to the logger ``skfrna``.

    Parameters
    ----------
    outcome : str, optional
        What to predict. Without it no risk model is fitted.
    event : label or list of labels, optional
        The labels that count as the event. Only 0 and 1, booleans, cBioPortal's codes and plain words go without.
    time : str, optional
        The time to the event or to the end of follow-up. With it the risk model is a survival model.
    horizon : float, optional
        Predict the event by this time instead, with `MetaGeneClassifier` and inverse probability of censoring weights.
    batch : str, optional
        Removed from the expression, a term in each test of genes, and held out whole in cross-validation.
    patient : str, optional
        Whose sample it is; by default the annotation ``patient``. Without either, near copies are one patient.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        What the values are. Where they fit two scales, the study asks.
    unknown : label or list of labels, optional
        Further labels of the outcome that mean unknown.
    competing : label or list of labels, optional
        The labels that rule the event out, such as death from another cause. ``[]`` censors them.
    follow_up : str, optional
        The end of follow-up for those without an event, if `time` is empty for them.
    time_unit : str, optional
        Such as ``"years"``, for the report's axes and sentences.
    times : list of float, optional
        When to judge a survival model's risks; by default at two round times that the follow-up supports.
    prior : "general", Series or None, default="general"
        The prior of `MetaGeneSurvival`.
    reference_batch : str, optional
        The batch to adjust the others to, such as the frozen samples. Counts are then repaired towards it, and
        cross-validation holds out patients, since every fold needs that batch.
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
        Test genes and gene sets for differential expression between this annotation's groups, or for a trend with it.
    reference : str, optional
        The group that the others are compared with; by default the first in sorted order.
    design : str, optional
        A formula in place of `compare`, as in :func:`skfrna.differential_expression`.
    contrast : str or list of str, optional
        What to test in the `design`. Each is a comparison of its own; commas within one make an F test.
    exclude : str or list of str, optional
        Samples to leave out. One of a further cohort follows that cohort's name, as in ``"name:sample"``.
    keep_normals : bool, default=False
        Keep what a TCGA barcode or the GDC's sheet calls normal tissue. It is kept in any case if the outcome or the
        comparison is the tissue.
    keep_failed : bool, default=False
        Keep the :func:`~skfrna.preprocessing.failed_libraries`.
    sex : str, optional
        The patients' sex, to check against XIST and the Y genes; by default an annotation named sex or gender.
    validation_scale : str, default="auto"
        The scale of the validation cohorts.
    validation_time_factor : float or list of float, optional
        What turns the validation cohorts' times into the discovery cohort's unit; one for all, or one for each.
    common_genes : bool, default=False
        Use only the genes that every cohort measures.
    gene_sets : dict of name to genes, optional
        The sets to test and to score. By default the hallmarks, if the cohort has enough of their genes.
    clusters : int, optional
        The number of subtypes; by default the data decide.
    names : list of str, optional
        A name for each subtype, in the order of their numbers. If another number is found, they go unnamed.
    centroids : DataFrame of shape (n_genes, n_subtypes), optional
        Known subtypes to call, such as PAM50's, and to cross with those that are found. Needs `centring` or `balance`.
    centring : {"cohort", "none"}, optional
        Centre each gene on the cohort's median, which is right for the usual mix of subtypes; or not at all.
    balance : str, optional
        Centre on medians in which the levels of this annotation, such as ER status, weigh the same.
    top_genes : int, default=5000
        The most variable genes from which subtypes, modules and the risk are learned. Tests of genes use all.
    min_module_size : int, default=30
    only, skip : str or list of str, optional
        The stages to run, or to leave out: "denoising", "subtypes", "modules", "comparison" and "risk". Without
        denoising, counts are normalised and ComBat removes the batch effect.
    denoiser : {"auto", "linear", "vae"}, default="auto"
        The ``model`` of `PreffectImputer`.
    device : str, default="auto"
        Where the denoiser's networks are trained, such as "cpu" or "cuda"; by default on a GPU if there is one. A GPU
        that is named also builds the co-expression network.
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
    decisions_ : DataFrame
        Whatever was left out, merged, renamed, converted or assumed: what, why, and the option that changes it.
    subtype_model_, risk_model_ : Pipeline
        From observed values to a subtype, and to a risk. Like all below, each is None if its stage did not run.
    expression_ : DataFrame
        The log expression that the subtypes and modules come from, which `preparation_` makes.
    preparation_ : Pipeline
    clusterer_ : ConsensusUMAPClusterer
    network_ : WGCNATransformer
    cross_validation_, validation_ : Validation
        The risk model's performance in held-out folds, and in the further cohorts.
    samples_, outcome_, cohorts_
        How the discovery cohort, its outcome and each validation cohort were read.
    gene_sets_ : dict of name to genes
        The sets that were tested, with the genes of theirs that the cohort has.
    symbols_ : Series
        Today's symbol of each human gene that the cohort has under another name.

    Examples
    --------
    >>> from skfrna import annotate, datasets
    >>> cohort = datasets.make_ffpe_cohort(90, 400, random_state=0)
    >>> study = Study(batch="batch", quiet=True).fit(annotate(cohort.counts, cohort.clinical))
    >>> len(study.tables_["subtype_summary"])
    3
    """

    tables_: dict[str, pd.DataFrame]
    decisions_: pd.DataFrame
    gene_sets_: Mapping[str, Sequence[str]]
    symbols_: pd.Series
    subtype_model_: Pipeline | None
    risk_model_: Pipeline | None
    expression_: pd.DataFrame | None
    preparation_: Pipeline | None
    clusterer_: Model | None
    network_: Model | None
    cross_validation_: "Validation | None"
    validation_: "Validation | None"
    samples_: "StudyCohort"
    outcome_: "StudyOutcome | None"
    cohorts_: "dict[str, ValidationCohort]"

    def fit(self, X: "Given", cohorts: "Mapping[str, Given] | None" = None) -> Self:
        """Run the analysis.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_genes)
            With its annotations (see :func:`skfrna.annotate`); or the result of :func:`skfrna.io.read_cohort`.
        cohorts : dict of name to cohort, optional
            Further cohorts, annotated under the same names, in which to seek the subtypes and modules again
            and to validate the risk model.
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
