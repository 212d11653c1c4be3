"""``skfrna run``: a study from files."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from skfrna.cli.files import input_paths, read_further_cohort, read_main_cohort
from skfrna.cohort.names import first_few
from skfrna.exceptions import InputError, Option
from skfrna.io import CohortFiles, read_gmt
from skfrna.io.gene_map import read_gene_weights
from skfrna.report.folder import REPORT, check_folder
from skfrna.study import Study


def main(arguments: Namespace) -> None:
    """Fit the study, and write its results."""
    options = {name: getattr(arguments, name) for name in Study().get_params()}
    options["gene_sets"] = read_gmt(arguments.gene_sets) if arguments.gene_sets else None
    if arguments.centroids:
        options["centroids"] = read_gene_weights(arguments.centroids, arguments.decimal)
    options["prior"] = _prior(arguments)
    study, inputs = Study(**options), input_paths(arguments)
    study.check()
    check_folder(Path(arguments.out), inputs)
    required = study.columns() + study.columns("patient", "sex")
    further = _validation_files(arguments)
    cohort = read_main_cohort(arguments, further, required, () if study.sex else ("sex", "gender"))
    study.fit(cohort, {name: _validation_cohort(arguments, study, name, *files) for name, files in further.items()})
    publish(study, arguments, inputs)


def publish(study: Study, arguments: Namespace, inputs: list[Path]) -> None:
    """Write the results, and say where they are."""
    study.write(arguments.out, inputs=inputs, command=arguments.line)
    print(f"Wrote {Path(arguments.out, REPORT)}, with the tables and models beside it.")


def _validation_files(arguments: Namespace) -> dict[str, list[str]]:
    """Each validation cohort's files, under the stem of its first."""
    named: dict[str, list[str]] = {}
    for files in arguments.validate or []:
        stem = Path(files[0]).name.partition(".")[0]
        named[files[0] if stem in named else stem] = files
    return named


def _validation_cohort(arguments: Namespace, study: Study, name: str, expression: str, *sheets: str) -> CohortFiles:
    required = study.columns("outcome", "time", "covariates", "remove", "preserve") if sheets else []
    optional = study.columns("follow_up", "batch", "grade", "patient")
    return read_further_cohort(arguments, name, [expression], sheets, required, optional)


def _prior(arguments: Namespace) -> pd.Series | str | None:
    if arguments.prior in ("general", "none"):
        return None if arguments.prior == "none" else arguments.prior
    weights = read_gene_weights(arguments.prior, arguments.decimal)
    # An earlier study's gene_risk.csv has further columns.
    weights = weights.filter(["log_hazard_ratio"]) if "log_hazard_ratio" in weights else weights
    if weights.shape[1] != 1:
        raise InputError(Option("prior"), f" takes one weight for each gene; the file has {first_few(weights)}.")
    return weights.iloc[:, 0]
