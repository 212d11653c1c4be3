"""The ``skfrna`` command: its arguments, and its errors as one line each."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from skfrna import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = _parser().parse_args(argv)
    if argv is None:
        # The process is ours. Importing torch and scikit-learn makes a million objects, none of them garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        # Imported late, so that --help answers at once.
        module = import_module(f"skfrna.report.{'predicting' if arguments.command == 'predict' else 'commands'}")
        getattr(module, arguments.command)(arguments)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        from skfrna.report.advice import in_command_terms

        print("skfrna:", in_command_terms(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("skfrna: interrupted.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="skfrna", description="Subtypes, gene modules and relapse risk from tumour transcriptomes.")
    parser.add_argument("--version", action="version", version=f"skfrna {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="analyse a cohort: write tables, saved models and an HTML report")
    _add_cohort_arguments(run)
    run.add_argument("--out", required=True, metavar="DIR", help="a new folder, or that of an earlier run")
    roles = run.add_argument_group("columns of the clinical sheet")
    roles.add_argument("--outcome", metavar="COLUMN", help="what to predict; without it no risk model is fitted")
    roles.add_argument(
        "--event", metavar="VALUE", help="the outcome's value to predict (default: 1, yes, dead and the like)"
    )
    roles.add_argument("--time", metavar="COLUMN", help="time to the event or to the end of follow-up")
    roles.add_argument(
        "--horizon", type=float, help="predict the event by this time; those censored earlier are left out"
    )
    roles.add_argument(
        "--batch", metavar="COLUMN", help="removed from the expression, and held out in cross-validation"
    )
    roles.add_argument("--hold-out", metavar="COLUMN", help="hold these groups out instead, such as hospitals")
    roles.add_argument("--grade", metavar="COLUMN", help="a clinical score to compare with, adjust for and stratify by")
    roles.add_argument("--covariates", metavar="COLUMN", nargs="+", default=[], help="further predictors")
    roles.add_argument("--traits", metavar="COLUMN", nargs="+", default=[], help="to compare subtypes and modules with")
    study = run.add_argument_group("analysis")
    study.add_argument(
        "--validate",
        nargs=2,
        action="append",
        default=[],
        metavar=("COUNTS", "ANNOTATIONS"),
        help="a further cohort; repeatable",
    )
    study.add_argument("--common-genes", action="store_true", help="use only genes that every cohort measures")
    study.add_argument("--gene-sets", metavar="GMT", help="test the modules for these gene sets")
    study.add_argument(
        "--top-genes", type=int, default=5000, metavar="N", help="most variable genes to keep (default: 5000)"
    )
    study.add_argument("--min-module-size", type=int, default=30, metavar="N", help="(default: 30)")
    study.add_argument("--seed", type=int, default=0, help="(default: 0)")
    study.add_argument("--jobs", type=int, default=-1, metavar="N", help="cores to use (default: all)")

    predict = commands.add_parser("predict", help="score new samples with a saved model")
    predict.add_argument("model", metavar="MODEL", help="risk_model.skfrna or subtype_model.skfrna")
    _add_cohort_arguments(predict)
    predict.add_argument(
        "--adapt", nargs="+", metavar="COHORT", help="ten or more samples from the same run or platform"
    )
    predict.add_argument("--out", metavar="FILE", help="a CSV file (default: standard output)")

    demo = commands.add_parser("demo", help="run the main job on a simulated cohort, and compare with the truth")
    demo.add_argument("--out", metavar="DIR", help="also write the tables, models and report here")
    for command in (run, demo):
        command.add_argument("--quiet", action="store_true", help="show no progress bars")
    return parser


def _add_cohort_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "expression", nargs="+", metavar="COUNTS", help="counts or log expression: one file or several"
    )
    command.add_argument("--annotations", metavar="FILE", help="the clinical sheet")
    files = command.add_argument_group("reading, for files that leave a doubt")
    files.add_argument("--gene-map", metavar="FILE", help="a GTF or a two-column table that turns ids into symbols")
    files.add_argument("--genes-in", choices=["rows", "columns"])
    files.add_argument("--strand", choices=["unstranded", "forward", "reverse"])
    files.add_argument("--decimal", choices=[".", ","], metavar="MARK")
    files.add_argument("--sheet", metavar="NAME", help="of the expression workbook, or an h5ad layer")
    files.add_argument("--annotations-sheet", metavar="NAME", help="of the clinical workbook")
    files.add_argument("--drop-dates", action="store_true", help="leave out genes that a spreadsheet turned into dates")
    files.add_argument("--sample-column", metavar="COLUMN", help="the sample ids in the clinical sheet")
    files.add_argument(
        "--text-columns", metavar="COLUMN", nargs="+", default=[], help="columns of levels that look like numbers"
    )
