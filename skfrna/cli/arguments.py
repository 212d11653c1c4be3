"""The command's options. An option of the analysis has the name of the library's parameter."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, _ArgumentGroup
from typing import Any, NoReturn

from skfrna import __version__

_SCALES = ["auto", "counts", "log_counts", "linear", "log"]
_STAGES = ["denoising", "subtypes", "modules", "comparison", "risk"]
_DENOISERS = ["auto", "linear", "vae"]
_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_COLUMNS: dict[str, Any] = {"metavar": "COLUMN", "nargs": "+", "action": "extend"}
_LABELS: dict[str, Any] = {"metavar": "LABEL", "nargs": "+", "action": "extend"}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def make_parser() -> ArgumentParser:
    """The parser of ``skfrna`` and its subcommands."""
    parser = _Parser(prog="skfrna", description="Subtypes, gene modules and relapse risk from tumour transcriptomes.")
    parser.add_argument("--version", action="version", version=f"skfrna {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    _add_run(commands.add_parser("run", help="analyse a cohort: write tables, saved models and an HTML report"))
    _add_predict(commands.add_parser("predict", help="score new samples with a saved model"))
    _add_denoise(commands.add_parser("denoise", help="write the counts without their damage and batch effects"))
    demo = commands.add_parser("demo", help="run a study on a simulated cohort, and compare with the truth")
    demo.add_argument("--out", metavar="DIR", help="also write the tables, models and report here")
    demo.add_argument("--quiet", action="store_true", help="show no progress bar")
    return parser


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise ArgumentTypeError(f"must be a whole number from 0 to {2**32 - 1}; got {text}")
    return int(text)


def _jobs(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"must be a number of cores, or -1 for all; got {text}")
    return int(text)


def _add_run(run: ArgumentParser) -> None:
    _add_cohort(run)
    run.add_argument("--out", required=True, metavar="DIR", help="a new folder, or that of an earlier run")
    run.add_argument("--quiet", action="store_true", help="show no progress bar")
    stages: dict[str, Any] = {"metavar": "STAGE", "nargs": "+", "action": "extend", "choices": _STAGES}
    run.add_argument("--only", **stages, help=f"run only these of: {', '.join(_STAGES)}")
    run.add_argument("--skip", **stages, help="leave these stages out")

    add = run.add_argument_group("the outcome").add_argument
    add("--outcome", **_COLUMN, help="what to predict; without it no risk model is fitted")
    add("--event", **_LABELS, help="the labels that count as the event; 0 and 1, or yes and no, need none")
    add("--unknown", **_LABELS, help="further labels that mean unknown")
    add("--time", **_COLUMN, help="time to the event or to the end of follow-up: fits a survival model")
    add("--competing", metavar="LABEL", nargs="*", help="labels that rule the event out; with none, all are censored")
    add("--time-unit", metavar="UNIT", help="such as years, for the report")
    add("--follow-up", **_COLUMN, help="the end of follow-up, if --time is empty for those without an event")
    add("--times", metavar="T", nargs="+", type=float, help="when to judge a survival model's risks")
    add("--horizon", metavar="T", type=float, help="predict the event by this time instead")
    add("--grade", **_COLUMN, help="a clinical score to compare with, adjust for and stratify by")
    add("--covariates", **_COLUMNS, help="further predictors")
    add("--hold-out", **_COLUMN, help="cross-validate by these groups, such as hospitals, rather than by batch")
    add("--prior", default="general", metavar="FILE|none", help="gene weights in place of the general prior score")

    add = run.add_argument_group("other cohorts").add_argument
    add("--validate", nargs="+", action="append", metavar=("EXPRESSION", "SHEET"), help="a further cohort; repeatable")
    add("--validation-scale", choices=_SCALES, default="auto", help="the scale of those cohorts")
    add("--validation-time-factor", type=float, nargs="+", metavar="F", help="what to multiply their times by")
    add("--common-genes", action="store_true", help="use only genes that every cohort measures")

    add = _add_effects(run).add_argument
    add("--reference-batch", metavar="BATCH", help="the batch to repair the others towards, such as frozen")
    add("--keep-normals", action="store_true", help="keep what a barcode or the GDC's sheet calls normal tissue")
    add("--keep-failed", action="store_true", help="keep failed libraries")
    add("--sex", **_COLUMN, help="to check against XIST and Y genes (default: a column named sex or gender)")

    add = run.add_argument_group("subtypes, modules and genes").add_argument
    add("--traits", **_COLUMNS, help="to compare subtypes and modules with")
    add("--compare", **_COLUMN, help="test every gene for a difference between these groups")
    add("--reference", metavar="LABEL", help="the group that the others are compared with")
    add("--design", metavar="FORMULA", help="in place of --compare, such as '~ treatment * genotype + age'")
    add("--contrast", action="append", help="a coefficient of the design, or an expression of them; repeatable")
    add("--gene-sets", metavar="GMT", help="the gene sets to test (default: the hallmarks)")
    add("--clusters", type=int, metavar="K", help="the number of subtypes (default: the data decide)")
    add("--names", nargs="+", metavar="NAME", help="a name for each subtype, in the order of their numbers")
    add("--centroids", metavar="FILE", help="known subtypes to call, such as PAM50: genes × subtypes")
    add("--centring", choices=["cohort", "none"], help="for --centroids: on the cohort's medians, or not at all")
    add("--balance", **_COLUMN, help="or on medians in which these groups, such as ER status, weigh the same")
    add("--top-genes", type=int, default=5000, metavar="N", help="most variable genes to keep (default: 5000)")
    add("--min-module-size", type=int, default=30, metavar="N", help="(default: 30)")

    add = run.add_argument_group("computing").add_argument
    add("--denoiser", choices=_DENOISERS, default="auto", help="(default: the networks only where they gain)")
    add("--device", default="auto", help="such as cpu or cuda (default: a GPU if there is one)")
    add("--whole-models", action="store_true", help="save the models with their training samples")
    add("--seed", type=_seed, default=0, help="(default: 0)")
    add("--jobs", type=_jobs, default=-1, metavar="N", help="cores to use (default: all)")


def _add_predict(predict: ArgumentParser) -> None:
    predict.add_argument("model", metavar="MODEL", help="risk_model.skfrna or subtype_model.skfrna")
    _add_cohort(predict)
    add = predict.add_argument
    add("--adapt", nargs="+", metavar="COHORT", help="ten or more samples from the same run or platform")
    add("--times", metavar="T", nargs="+", type=float, help="when to give a survival model's risks")
    add("--out", metavar="FILE", help="a CSV file (default: standard output)")


def _add_denoise(denoise: ArgumentParser) -> None:
    _add_cohort(denoise)
    denoise.add_argument("--out", required=True, metavar="FILE", help="a .csv, .tsv or .txt table, also .gz; or .h5ad")
    _add_effects(denoise)
    add = denoise.add_argument_group("the denoiser").add_argument
    outputs = ["denoised", "imputed", "expected", "frequencies", "latent"]
    add("--output", choices=outputs, default="denoised", help="what to write (default: denoised)")
    add("--model", dest="denoiser", choices=_DENOISERS, default="auto", help="(default: networks only if they gain)")
    add("--likelihood", choices=["nb", "zinb"], default="nb", help="(default: nb)")
    add("--reference", metavar="BATCH", help="the batch to repair towards, or reference_cohort")
    add("--reference-cohort", nargs="+", metavar="COUNTS", help="a larger cohort to learn from as well")
    add("--graph", metavar="knn|FILE", help="attend over the nearest samples, or over a samples × samples table")
    add("--graph-by", **_COLUMN, help="attend over the samples that share a value of this column")
    add("--tissue", **_COLUMN, help="each sample's tissue: a patient's tissues inform one another")
    add("--tissues", **_LABELS, help="the tissues to use; the first one's counts are written, by patient")
    add("--device", default="auto", help="such as cpu or cuda (default: a GPU if there is one)")
    add("--seed", type=_seed, default=0, help="(default: 0)")


def _add_effects(command: ArgumentParser) -> _ArgumentGroup:
    group = command.add_argument_group("batches and samples")
    add = group.add_argument
    add("--batch", **_COLUMN, help="a run, site or preservation, whose effect is removed")
    add("--remove", **_COLUMNS, help="further technical columns to remove, numeric ones too")
    add("--preserve", **_COLUMNS, help="biology to keep while removing those")
    add("--patient", **_COLUMN, help="whose sample it is (default: a column such as patient_id)")
    return group


def _add_cohort(command: ArgumentParser) -> None:
    add = command.add_argument
    add("expression", nargs="+", metavar="EXPRESSION", help="a table, or a tool's files or their folder")
    add("--annotations", metavar="SHEET", action="append", help="the clinical sheet; repeatable")
    add("--scale", choices=_SCALES, default="auto", help="counts, log2(count + 1), TPM or intensities, or logs")
    add("--exclude", metavar="SAMPLE", nargs="+", action="extend", help="to leave out; COHORT:SAMPLE in a further one")
    add = command.add_argument_group("genes, and files that leave a doubt").add_argument
    add("--include", metavar="NAME", nargs="+", action="extend", help="samples or genes that only look like traits")
    add("--gene-ids", choices=["entrez"], help="what genes named by bare numbers are")
    add("--length-correction", action=BooleanOptionalAction, default=True, help="of salmon's and kallisto's counts")
    add("--gene-map", metavar="FILE", help="a GTF, tx2gene, GEO platform or two-column table: ids to genes")
    add("--symbols", action=BooleanOptionalAction, help="name the genes by the file's own column of symbols")
    add("--protein-coding", action="store_true", help="keep only those genes, by the file's or the GTF's types")
    add("--genes-in", choices=["rows", "columns"], help="how the expression table is laid out")
    add("--strand", choices=["unstranded", "forward", "reverse"], help="the column of STAR or GDC files to read")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--sheet", metavar="NAME", help="of the expression workbook, or an h5ad layer")
    add("--annotations-sheet", metavar="NAME", help="of the clinical workbook")
    add("--drop-dates", action="store_true", help="leave out genes that a spreadsheet turned into dates")
    add("--sample-column", **_COLUMN, help="the sample ids in the clinical sheet")
    add("--text-columns", **_COLUMNS, help="columns of levels that look like numbers")
