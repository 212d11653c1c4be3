"""``skfrna run`` and ``skfrna demo``, once their arguments are parsed."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.io import read_gmt
from skfrna.report.demo import run_demo
from skfrna.report.folder import REPORT, check_folder, write_results
from skfrna.report.inputs import read_cohort, read_discovery
from skfrna.report.options import FileOptions, StudyOptions, collect, input_paths
from skfrna.report.study import Study, run_study


def run(arguments: Namespace) -> None:
    """Fit a study from files, and write its results."""
    options, files = collect(StudyOptions, arguments), collect(FileOptions, arguments)
    if arguments.validate and not options.outcome:
        raise ValueError("--validate needs --outcome.")
    check_folder(Path(arguments.out), input_paths(arguments))
    X = read_discovery(arguments.expression, arguments.annotations, options.columns, files)
    required = list(filter(None, [options.outcome, options.time, *options.covariates]))
    cohorts: dict[str, pd.DataFrame] = {}
    for expression, sheet in arguments.validate:
        name = Path(expression).name.partition(".")[0]
        optional = list(filter(None, [options.batch, options.grade]))
        cohorts[expression if name in cohorts else name] = read_cohort([expression], sheet, required, files, optional)
    for cohort in cohorts.values() if arguments.common_genes else ():
        if not (common := X.columns.isin(cohort.columns)).any():
            raise ValueError(f"No gene is in every cohort: one has {first_few(cohort)}; another {first_few(X)}.")
        X = X.loc[:, common]
    gene_sets = read_gmt(arguments.gene_sets) if arguments.gene_sets else None
    _publish(run_study(X, options, cohorts), arguments.out, gene_sets)


def demo(arguments: Namespace) -> None:
    """Run the main job on a simulated cohort."""
    if arguments.out:
        check_folder(Path(arguments.out), set())
    study, findings = run_demo(quiet=arguments.quiet)
    print(findings)
    if arguments.out:
        _publish(study, arguments.out, None)


def _publish(study: Study, out: str, gene_sets: dict[str, list[str]] | None) -> None:
    write_results(study, Path(out), gene_sets)
    print(f"Wrote {Path(out, REPORT)}, with the tables and models beside it.")
