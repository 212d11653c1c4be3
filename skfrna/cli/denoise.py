"""``skfrna denoise``: counts in, counts without their damage out."""

import logging
from argparse import Namespace

import pandas as pd

from skfrna.cli.files import print_decisions, read_further_cohort, read_main_cohort, refuse_to_overwrite_input
from skfrna.cohort import annotation
from skfrna.cohort.aligner import COUNT_SCALES
from skfrna.cohort.names import first_few, level_name, wrap_like
from skfrna.cohort.patients import PATIENT
from skfrna.cohort.scale import MEANINGS, decide_scale, to_counts_or_logs
from skfrna.exceptions import InputError, Option, located
from skfrna.io import CohortFiles, read_expression, write_expression
from skfrna.io.writing import check_expression_path
from skfrna.preffect import PreffectImputer, annotation_graph, join_tissues
from skfrna.preffect.repair import REFERENCE_COHORT

_LOG = logging.getLogger("skfrna")


def main(arguments: Namespace) -> None:
    """Denoise every gene, and write the matrix."""
    refuse_to_overwrite_input(arguments)
    suffix = check_expression_path(arguments.out)
    if arguments.reference not in (None, REFERENCE_COHORT) and not arguments.batch:
        raise InputError(Option("reference"), " needs ", Option("batch"), ".")
    if bool(arguments.tissue) != bool(arguments.tissues):
        raise InputError(Option("tissue"), " and ", Option("tissues"), " go together.")
    if arguments.graph and arguments.graph_by:
        raise InputError("Give ", Option("graph"), " or ", Option("graph_by"), ", not both.")
    roles = [arguments.batch, *(arguments.remove or []), *(arguments.preserve or []), arguments.tissue]
    named = list(dict.fromkeys(filter(None, [*roles, arguments.graph_by])))
    # From one h5ad to another, all of obs goes along.
    columns = None if suffix == ".h5ad" and not arguments.annotations else named
    cohort = read_main_cohort(arguments, ["reference"] if arguments.reference_cohort else [], columns)
    X, batch = _counts(cohort), arguments.batch
    if arguments.tissue:
        X, batch = _by_patient(X, arguments)
    reference_cohort = None
    if arguments.reference_cohort:
        with located("The reference cohort"):
            reference_cohort = _counts(read_further_cohort(arguments, "reference", arguments.reference_cohort))
    imputer = PreffectImputer(
        model=arguments.denoiser,
        likelihood=arguments.likelihood,
        batch=batch,
        remove=arguments.remove,
        preserve=arguments.preserve,
        reference=arguments.reference,
        graph=_graph(X, arguments),
        tissues=arguments.tissues,
        output=arguments.output,
        device=arguments.device,
        random_state=arguments.seed,
        reference_cohort=reference_cohort,
    )
    denoised = imputer.fit_transform(X)
    write_expression(denoised, arguments.out)
    print_decisions(cohort)
    print(f"Wrote {arguments.out}: {len(denoised)} samples, with {denoised.shape[1]} values each.")


def _counts(cohort: CohortFiles) -> pd.DataFrame:
    scale = decide_scale(cohort.X, cohort.scale or "auto", ask=True)
    if scale not in COUNT_SCALES:
        raise InputError(f"The denoiser takes read counts, and these values are {MEANINGS[scale]}.")
    _LOG.info("The values are taken as %s (scale %s).", MEANINGS[scale], scale)
    return wrap_like(cohort.X, to_counts_or_logs(cohort.X.to_numpy(), scale))


def _by_patient(X: pd.DataFrame, arguments: Namespace) -> tuple[pd.DataFrame, str | dict[str, str] | None]:
    """A row for each patient with the first tissue, and the batch, which may then differ between the tissues."""
    if PATIENT not in X.index.names[1:]:
        raise InputError("Matched tissues need each sample's patient: name that column with ", Option("patient"), ".")
    tissue = annotation(X, arguments.tissue, allow_missing=True).map(level_name)
    absent = [name for name in arguments.tissues if name not in set(tissue)]
    if absent:
        raise InputError(Option("tissues"), f" names {first_few(absent)}; there are {first_few(tissue.unique())}.")
    patients = annotation(X, PATIENT)
    used = tissue.isin(arguments.tissues) & patients.isin(patients[tissue == arguments.tissues[0]])
    unmatched = [name for name in arguments.tissues if name not in set(tissue[used])]
    if unmatched:
        finding = f"No patient has both {arguments.tissues[0]!r} and {first_few(unmatched)}. Check the column in "
        raise InputError(finding, Option("patient"), ".")
    joined = join_tissues(X[used.to_numpy()], tissue=arguments.tissue)
    if arguments.batch is None or arguments.batch in joined.index.names:
        return joined, arguments.batch
    return joined, {name: f"{name}:{arguments.batch}" for name in arguments.tissues}


def _graph(X: pd.DataFrame, arguments: Namespace) -> pd.DataFrame | str | None:
    if arguments.graph_by:
        return annotation_graph(X, arguments.graph_by)
    if arguments.graph in (None, "knn"):
        return arguments.graph
    return read_expression(arguments.graph, genes_in="columns", decimal=arguments.decimal)
