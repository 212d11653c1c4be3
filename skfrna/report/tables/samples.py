"""The tables of what went into a study."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from skfrna.analysis.outcome import StudyOutcome
from skfrna.analysis.results import DISCOVERY, Results
from skfrna.cohort import annotation, sample_ids
from skfrna.cohort.names import level_name
from skfrna.cohort.outcomes import GAP, label_key
from skfrna.cohort.scale import MEANINGS
from skfrna.decisions import decisions_in
from skfrna.plot.groups import subtype_name
from skfrna.plot.text import format_number, format_pvalue
from skfrna.report.confounders import CHECK_ALPHA, Check
from skfrna.report.tables.table import Table, estimates, whole
from skfrna.report.words import percent, quoted, sentence_case
from skfrna.typing import BoolArray

_BATCHES_SHOWN = 5
_FAMILIES = {"nb": "Negative binomial", "zinb": "Zero-inflated negative binomial", "zip": "Zero-inflated Poisson"}


def sample_tables(study: Results, checks: Sequence[Check]) -> Iterator[Table]:
    """The cohorts, the outcome's labels, the samples that need a look, and the technical checks."""
    yield _cohorts(study)
    if study.outcome is not None and study.risk_model is not None:
        yield _labels(study, study.outcome)
    yield from _flagged(study)
    yield from _near_copies(study)
    yield _decisions(study)
    # Each subtype's own checks are listed only where they found something.
    checks = [check for check in checks if check.cluster is None or check.degree != "no"]
    columns = {
        "Result": [
            f"The {check.subject}" if check.cluster is None else subtype_name(check.cluster) for check in checks
        ],
        "Technical factor": [sentence_case(check.factor) for check in checks],
        "Strength": [sentence_case(check.strength) for check in checks],
        "p": [format_pvalue(check.pvalue) for check in checks],
        "Follows it?": ["Not shown" if check.degree == "no" else sentence_case(check.degree) for check in checks],
    }
    note = (
        f"Association runs from 0 to 1. An AUC or a C-index of 0.5 is chance. To be shown takes "
        f"p < {CHECK_ALPHA}. Each subtype was also tested against the rest, and is listed where that found something."
    )
    yield Table.of("checks", "Do the results follow anything technical?", columns, note)
    if "count_families" in study.tables:
        shares = study.tables["count_families"]["share"]
        names = [_FAMILIES.get(family, sentence_case(family)) for family in shares.index]
        columns = {"Distribution": names, "Genes that it fits best": [*map(percent, shares)]}
        yield Table.of("diagnostics", "The distribution of the counts", columns)


def _cohorts(study: Results) -> Table:
    cohorts = study.all_cohorts
    columns = {
        "Cohort": list(cohorts),
        "Values": [sentence_case(MEANINGS[each.scale]) for each in cohorts.values()],
        "Genes": whole(each.X.shape[1] for each in cohorts.values()),
        "Samples": whole(len(each.X) for each in cohorts.values()),
        "Patients": whole(each.n_patients for each in cohorts.values()),
    }
    if study.cross_validation is None:
        return Table.of("cohorts", "The cohort", columns)
    used = study.cross_validation.cohorts[["n", "events"]].sum().to_frame(DISCOVERY).T
    if study.validation is not None:
        used = pd.concat([used, study.validation.cohorts[["n", "events"]]])
    used = used.reindex(list(cohorts))
    events = (
        "Events among them" if study.settings.horizon is None else f"Events by {study.settings.horizon:g} among them"
    )
    columns |= {"Samples used for risk": whole(used["n"]), events: whole(used["events"])}
    note = (
        "A sample is used for risk if its outcome, time and covariates are known and no other cohort has its patient."
    )
    return Table.of("cohorts", "The cohorts", columns, note)


def _labels(study: Results, outcome: StudyOutcome) -> Table:
    parts = {DISCOVERY: _label_counts(study, study.samples.X, outcome, outcome.used)}
    parts |= {
        name: _label_counts(study, each.X, each.outcome, each.judged)
        for name, each in study.cohorts.items()
        if each.outcome
    }
    table = pd.concat(parts)
    without = "Censored" if study.settings.time else "No event"
    columns = {
        "Cohort": table.index.get_level_values(0),
        "Label": table.index.get_level_values(1),
        "Read as": table["role"].map(
            {"event": "Event", "no event": without, "competing": "Competing event", "unknown": "Unknown"}
        ),
        "Samples": whole(table["n"]),
        "Used for risk": whole(table["used"]),
    }
    note = ""
    if study.settings.horizon is not None:
        columns[f"Events by {study.settings.horizon:g}"] = whole(table["events"])
        note = "A later event counts as none. Those censored earlier enter through censoring weights."
    return Table.of("labels", f"How each label of {quoted(study.settings.outcome)} was read", columns, note)


def _label_counts(study: Results, X: pd.DataFrame, outcome: StudyOutcome, used: BoolArray) -> pd.DataFrame:
    """The roles, with the samples of each label that were ``used`` and their ``events`` by any horizon."""
    labels = annotation(X, str(study.settings.outcome), allow_missing=True).astype(object)
    keys = labels.where(labels.notna(), GAP).map(label_key).to_numpy()
    events = used & outcome.table["event"].fillna(False).to_numpy(bool)
    if study.settings.horizon is not None:
        events &= (outcome.table["time"] <= study.settings.horizon).to_numpy()
    members = np.array([keys == label_key(label) for label in outcome.roles.index])
    return outcome.roles.assign(used=(members & used).sum(axis=1), events=(members & events).sum(axis=1))


def _flagged(study: Results) -> Iterator[Table]:
    flagged = study.tables["sample_qc"].query("outlier").sort_values("distance", ascending=False, kind="stable")
    status = np.where(flagged.index.isin(sample_ids(study.samples.X)), "Kept", "Left out")
    columns = {"Sample": flagged.index, "Why": flagged["reason"].map(sentence_case), "It was": status}
    if study.samples.are_counts:
        columns["Total count"] = whole(flagged["depth"])
    columns |= {"Genes detected": whole(flagged["detected_genes"]), "Distance": map(format_number, flagged["distance"])}
    note = "If a sample that was kept is a failure, run again with it excluded."
    yield Table.of("quality", "Samples that quality control flagged", columns, note, rest_in="sample_qc")
    qc = study.tables["sample_qc"]
    if "damage" in qc:
        batches = study.samples.annotations[study.samples.batch] if study.samples.batch else pd.Series("All", qc.index)
        yield _damage(qc.dropna(subset="damage").groupby(batches.map(level_name)))
    if "control_qc" in study.tables:
        failed = study.tables["control_qc"].query("outlier")
        columns = {"Sample": failed.index, "Why": failed["reason"].map(sentence_case)}
        yield Table.of("quality", "Samples that the control probes flagged", columns, note, rest_in="control_qc")


def _damage(by_batch: DataFrameGroupBy) -> Table:
    shown = by_batch["damage"].median().nlargest(_BATCHES_SHOWN).index
    columns = {"Batch": list(shown), "Samples": whole(by_batch.size()[shown])}
    for measure in ("damage", "noise"):
        spread = by_batch[measure].agg(value="median", low="min", high="max")
        columns[f"Median {measure} (range)"] = estimates(spread.loc[shown])
    which = f" in the {len(shown)} most damaged of {len(by_batch)} batches" if len(shown) < len(by_batch) else ""
    note = (
        "Damage is the root mean square log2 fold change that follows the genes' levels, against the sample's own "
        "batch. With a reference batch it is against that, and includes the batch effect. Noise is 1 in a typical "
        "library. sample_qc.csv has each sample's own."
    )
    return Table.of("quality", f"Damage and noise{which}", columns, note)


def _decisions(study: Results) -> Table:
    decisions = decisions_in(study.decisions)
    columns = {"Decision": map(str, decisions), "Changed by": [each.option or "–" for each in decisions]}
    return Table.of(
        "decisions", "What was left out, merged, renamed, converted or assumed", columns, rest_in="decisions"
    )


def _near_copies(study: Results) -> Iterator[Table]:
    if "near_copies" in study.tables:
        table = study.tables["near_copies"].reset_index()
        columns = {
            "Cohort": table["cohort"],
            "Sample": table["sample"],
            "Near copy of": table["copy_id"],
            "In cohort": table["copy_cohort"],
            "Correlation": [format_number(value, 3) for value in table["correlation"]],
        }
        note = (
            "No fold parts a pair, and unless patients are annotated it counts as one patient. A copy of another "
            "cohort's sample validates nothing."
        )
        yield Table.of("quality", "Near copies", columns, note, rest_in="near_copies")
