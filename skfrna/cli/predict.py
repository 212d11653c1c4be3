"""``skfrna predict``: new samples through a saved model."""

import logging
from argparse import Namespace

import pandas as pd

from skfrna.cli.files import print_decisions, read_further_cohort, read_main_cohort, refuse_to_overwrite_input
from skfrna.cohort.steps import pipeline_steps
from skfrna.decisions import announce, recording
from skfrna.exceptions import InputError
from skfrna.io import load, write_table
from skfrna.io.writing import inert_csv
from skfrna.study.predicting import annotations_for, predict_samples, with_unscored
from skfrna.typing import Model

_NOT_CSV = (".xlsx", ".xls", ".tsv", ".gz", ".h5ad", ".parquet", ".skfrna")


def main(arguments: Namespace) -> None:
    """Write each sample's prediction as CSV."""
    refuse_to_overwrite_input(arguments)
    if arguments.out and arguments.out.lower().endswith(_NOT_CSV):
        raise InputError(f"Cannot write {arguments.out}: the predictions are a CSV table, so end its name in .csv.")
    model = load(arguments.model)
    if arguments.symbols is None and _knows_ensembl_ids(model):
        arguments.symbols = False
    adjusted_for = annotations_for(model, "remove", "preserve")
    required = [*adjusted_for, *annotations_for(model, "covariates")]
    cohort = read_main_cohort(
        arguments, ["adapt"] if arguments.adapt else [], required, annotations_for(model, "batch", "cohort")
    )
    print_decisions(cohort)
    reference = None
    if arguments.adapt:
        sheets = (arguments.annotations or []) if adjusted_for else []
        reference = read_further_cohort(arguments, "adapt", arguments.adapt, sheets, adjusted_for).X
    # Each of the model's steps and resamples would say the same.
    with recording() as decisions:
        table = predict_samples(model, cohort.X, reference, scale=cohort.scale or "auto", times=arguments.times)
    announce(decisions)
    empty = pd.Series("failed library: empty", cohort.empty_samples, dtype=object)
    table = with_unscored(table, pd.concat([table["reason"], empty]).rename_axis(table.index.name))
    if "ranking_only" in table and not table["ranking_only"].any():
        logging.getLogger("skfrna").info(
            "These are the risks of training patients with such tumours. Patients who were selected or treated "
            "otherwise can fare very differently; `skfrna run --validate` checks that where outcomes are known."
        )
    if arguments.out:
        write_table(table, arguments.out)
    else:
        print(inert_csv(table).replace("\r\n", "\n"), end="")


def _knows_ensembl_ids(model: Model) -> bool:
    """Whether the model needs a file's ids, and not the symbols that the GDC's files are otherwise read by."""
    genes = getattr(pipeline_steps(model)[0], "feature_names_in_", [])
    return 2 * sum(gene.startswith("ENSG") for gene in genes) > len(genes)
