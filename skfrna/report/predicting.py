"""``skfrna predict``. It is apart from the other subcommands, so that it does not wait for their imports."""

import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from skfrna.cohort import annotate, annotation_table, sample_ids
from skfrna.io import load, write_table
from skfrna.io.writing import inert_csv
from skfrna.report.inputs import read_cohort
from skfrna.report.options import FileOptions, collect, input_paths
from skfrna.report.transfer import annotations_for, carry_over, count_in_unknown_batches, predictions

_NEW_BATCH = "(new batch)"


def predict(arguments: Namespace) -> None:
    """Score new samples with a saved model."""
    if arguments.out and Path(arguments.out).resolve() in input_paths(arguments):
        raise ValueError(f"--out would overwrite the input {arguments.out}.")
    model, files = load(arguments.model), collect(FileOptions, arguments)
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
