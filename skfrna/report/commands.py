"""What each subcommand does, once its arguments are parsed."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from skfrna.cohort import annotate, annotation_table, sample_ids
from skfrna.cohort.names import first_few
from skfrna.io import load, read_gmt, write_table
from skfrna.io.writing import inert_csv
from skfrna.report.demo import run_demo
from skfrna.report.folder import REPORT, check_folder, write_results
from skfrna.report.inputs import read_cohort, read_discovery
from skfrna.report.options import FileOptions, StudyOptions
from skfrna.report.study import Study, run_study
from skfrna.report.transfer import annotations_for, carry_over, count_in_unknown_batches, predictions

_NEW_BATCH = "(new batch)"


def run(arguments: Namespace) -> None:
    """Fit a study from files, and write its results."""
    options, files = _collect(StudyOptions, arguments), _collect(FileOptions, arguments)
    if arguments.validate and not options.outcome:
        raise ValueError("--validate needs --outcome.")
    check_folder(Path(arguments.out), _inputs(arguments))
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


def predict(arguments: Namespace) -> None:
    """Score new samples with a saved model."""
    if arguments.out and Path(arguments.out).resolve() in _inputs(arguments):
        raise ValueError(f"--out would overwrite the input {arguments.out}.")
    model, files = load(arguments.model), _collect(FileOptions, arguments)
    batches, modelled = annotations_for(model, "batch"), annotations_for(model, "remove", "preserve")
    required = [*modelled, *annotations_for(model, "covariates")]
    X = read_cohort(arguments.expression, arguments.annotations, required, files, batches)
    if arguments.adapt:
        cohort = read_cohort(arguments.adapt, arguments.annotations if modelled else None, modelled, files)
        X, cohort = (annotate(each, pd.DataFrame(_NEW_BATCH, sample_ids(each), batches)) for each in (X, cohort))
        model = carry_over(model, cohort)
    elif batches:
        X = annotate(X, annotation_table(X)[batches].astype(object).where(pd.notna, _NEW_BATCH))
    table = predictions(model, X)
    if n_unknown := count_in_unknown_batches(model, X):
        print(
            f"skfrna: {n_unknown} sample(s) are in no batch that the model knows, and were taken as its average "
            "batch. Name their batch in --annotations, or learn a new one with --adapt.",
            file=sys.stderr,
        )
    if arguments.out:
        write_table(table, arguments.out)
    else:
        print(inert_csv(table).replace("\r\n", "\n"), end="")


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


def _collect(options: Any, arguments: Namespace) -> Any:
    return options(**{option.name: getattr(arguments, option.name) for option in fields(options)})


def _inputs(arguments: Namespace) -> set[Path]:
    given = vars(arguments)
    paths = [
        *arguments.expression,
        *(given.get("adapt") or []),
        *(p for pair in given.get("validate", []) for p in pair),
    ]
    paths += [given.get(name) for name in ("annotations", "gene_map", "gene_sets", "model")]
    return {Path(path).resolve() for path in paths if path}
