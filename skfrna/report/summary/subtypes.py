"""What the summary says of the subtypes: what each one is, and whether it is stable, distinct and replicated."""

from collections.abc import Iterator, Sequence

import pandas as pd
from scipy.special import ndtr

from skfrna.analysis.results import Results
from skfrna.analysis.traits import KNOWN_SUBTYPE, NON_TUMOUR, depth_name
from skfrna.cohort.patients import PATIENT
from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import subtype_name
from skfrna.plot.heatmaps import best_markers
from skfrna.plot.text import format_number, format_pvalue
from skfrna.report.confounders import Check, factor_phrases
from skfrna.report.summary.confounding import confounded
from skfrna.report.summary.finding import Finding, sentences
from skfrna.report.summary.genes import pathways
from skfrna.report.words import (
    MOST_LISTED,
    count,
    gene_names,
    hazard_ratio,
    listing,
    outcome_names,
    percent,
    population_name,
    quoted,
    samples_of_patients,
    survival_test,
    trait_phrase,
)
from skfrna.typing import Model

# Hennig's (2007) Jaccard index from which a cluster counts as stable.
STABLE = 0.75
# Cohen's medium effect, in standard deviations.
_NOTABLE = 0.5
# With fewer in either subtype, the test for a gap has little power.
_PATIENTS_TO_SHOW_A_GAP = 20
_MARKERS_NAMED, _POPULATIONS_NAMED = 4, 3


def findings(study: Results, checks: Sequence[Check]) -> Iterator[Finding]:
    """The number of subtypes, and then each one."""
    clusterer = study.clusterer
    if clusterer is None:
        return
    if clusterer.n_clusters_ < 2:
        on_gradient = confounded(check for check in checks if check.subject == "gradient")
        yield _no_subtypes(study, clusterer)._replace(qualifiers=tuple(on_gradient))
    else:
        own = [check for check in checks if check.subject == "subtypes"]
        yield _overview(study, clusterer, own)
        for label in clusterer.clusters_["size"].nlargest(MOST_LISTED).index.sort_values():
            yield _subtype(study, label, [check for check in own if check.cluster == label])
        yield from _unassigned(study, [check for check in own if check.cluster == -1])
    if "known_subtypes" in study.tables:
        sizes = study.tables["known_subtypes"][KNOWN_SUBTYPE].value_counts()
        yield Finding(
            "The known subtypes were called by their centroids.",
            f"{listing(f'{name}: {size:,}' for name, size in sizes.items())}.",
        )


def of_subtype(study: Results, table: str, label: int) -> pd.DataFrame | None:
    """The rows of one subtype in a table whose first index level is the cluster; None if there are none."""
    rows = study.tables.get(table)
    return None if rows is None or label not in rows.index.unique("cluster") else rows.xs(label, level="cluster")


def top_markers(study: Results, label: int, number: int) -> list[str]:
    """The genes with the strongest evidence of being higher in a subtype than in the rest."""
    markers = study.tables.get("subtype_markers")
    if markers is None:
        return []
    return gene_names(study, best_markers(markers[markers.index.isin([label], level="cluster")], number, ALPHA))


def _structure_test(clusterer: Model) -> str:
    return f"{format_pvalue(clusterer.structure_pvalue_, 'p')}; subtypes need p < {ndtr(-clusterer.min_structure):.3f}"


def _no_subtypes(study: Results, clusterer: Model) -> Finding:
    if clusterer.is_gradient_:
        detail = (
            f"The samples vary along one axis without a gap ({_structure_test(clusterer)}). Tumour purity often does "
            "this, so compare each sample's place on it with the pathologist's estimate."
        )
        return Finding("There are no subtypes, but a gradient.", detail)
    if study.settings.clusters == 1:
        return Finding("No subtypes were looked for.", "One cluster was asked for.")
    detail = f"The samples were not shown to be more clustered than one population ({_structure_test(clusterer)})."
    return Finding("There is no evidence of subtypes.", detail)


def _overview(study: Results, clusterer: Model, checks: Sequence[Check]) -> Finding:
    clusters = clusterer.clusters_
    verdicts = {"stable": clusters["stability"] >= STABLE, "distinct": clusters["distinct"]}
    if "subtype_replication" in study.tables:
        verdicts["replicated"] = study.tables["subtype_replication"].groupby("cluster")["replicated"].any()
    evidence = listing(f"{_how_many(holds)} {word}" for word, holds in verdicts.items())
    claim = f"{len(clusters)} subtypes were {'asked for' if study.settings.clusters else 'found'}: {evidence}."
    detail = sentences(
        _associated_traits(study),
        _survival(study),
        _patients_parted(study),
        "" if "subtype_replication" in study.tables else "No other cohort has tested them.",
        f"The {MOST_LISTED} largest follow." if len(clusters) > MOST_LISTED else "",
    )
    qualifiers = []
    if clusterer.structure_ < clusterer.min_structure:
        kind = "one gradient, such as tumour purity" if clusterer.is_gradient_ else "one population"
        reason = f"The samples were not shown to be more clustered than {kind} ({_structure_test(clusterer)})."
        qualifiers.append(Finding("The data do not support any subtypes.", reason, "warning"))
    # Where one subtype shows a factor, that says more than the test of them all.
    shown = clusters["size"].nlargest(MOST_LISTED).index
    located = {check.factor for check in checks if check.degree != "no" and check.cluster in shown}
    general = [check for check in checks if check.cluster is None and check.factor not in located]
    qualifiers += confounded(general)
    return Finding(claim, detail, "result", tuple(qualifiers))


def _patients_parted(study: Results) -> str:
    """How often one patient's samples disagree. Of two preparations of one tumour, that is the rate of error."""
    labels = study.tables["subtypes"]["cluster"]
    by_patient = labels[labels >= 0].groupby(study.samples.annotations[PATIENT])
    several, parted = (by_patient.size() > 1).sum(), (by_patient.nunique() > 1).sum()
    if not several:
        return ""
    return f"Of {count(several, 'patient')} with several samples, {parted or 'none'} had them in different subtypes."


def _how_many(holds: pd.Series) -> str:
    return {0: "none is", 1: "1 is", len(holds): "all are"}.get(holds.sum(), f"{holds.sum()} are")


def _unassigned(study: Results, checks: Sequence[Check]) -> Iterator[Finding]:
    unassigned, n_failed = (study.tables["subtypes"]["cluster"] < 0).sum(), len(study.samples.qc) - len(study.samples.X)
    if unassigned:
        detail = f"Failed libraries account for {n_failed:,}." if n_failed else ""
        if n_failed == unassigned:
            detail = "Each is a failed library."
            # That failed libraries are shallow is no news.
            depth = factor_phrases(study).get(depth_name(study.settings))
            checks = [check for check in checks if check.factor != depth]
        yield Finding(
            f"No subtype was given to {count(unassigned, 'sample')}.", detail, "result", tuple(confounded(checks))
        )


def _related_traits(study: Results) -> pd.Series:
    """The association of each biological trait that goes with the subtypes, the strongest first."""
    agreement = study.tables["subtype_agreement"].drop(list(factor_phrases(study)), errors="ignore")
    return agreement.query(f"qvalue < {ALPHA}")["association"]


def _associated_traits(study: Results) -> str:
    related = _related_traits(study).head(3)
    names = listing(f"{format_number(value)} with {trait_phrase(study, name)}" for name, value in related.items())
    return f"Their association, on a scale from 0 to 1, is {names}." if names else ""


def _survival(study: Results) -> str:
    if "subtype_logrank" not in study.tables:
        return ""
    test = study.tables["subtype_logrank"].iloc[0]
    size = f"{count(test['n'], 'patient')} with {count(test['events'], 'event')}"
    if test["events"] < MIN_EVENTS_FOR_INTERVAL:
        return f"There are too few events to compare their survival: {size}."
    verdict = "differ" if test["pvalue"] < ALPHA else "were not shown to differ"
    evidence = f"{format_pvalue(test['pvalue'], 'p')} by {survival_test(study)}; {size}; unadjusted"
    return f"They {verdict} in the time to the event ({evidence})."


def _subtype(study: Results, label: int, checks: Sequence[Check]) -> Finding:
    row, markers = study.tables["subtype_summary"].loc[label], top_markers(study, label, _MARKERS_NAMED)
    size = f"{samples_of_patients(_patients(study, label))}, {percent(row['size'] / len(study.samples.X))}"
    what = f"is high in {listing(markers)}" if markers else "has no marker gene that is higher than in the rest"
    detail = sentences(
        pathways(of_subtype(study, "subtype_gene_sets", label)),
        _microenvironment(study, of_subtype(study, "subtype_microenvironment", label)),
        _typical_class(study, label),
        _hazard(study, label),
        _evidence(study, label, row),
    )
    qualifiers = list(confounded(checks))
    if not row["stability"] >= STABLE:
        reason = f"When patients are resampled its Jaccard index is {format_number(row['stability'])}, under {STABLE}."
        qualifiers.insert(0, Finding("It is not stable.", reason, "caution"))
    return Finding(f"{subtype_name(label)} ({size}) {what}.", detail, "result", tuple(qualifiers))


def _patients(study: Results, label: int) -> pd.Series:
    """The patient of each of a subtype's samples."""
    return study.samples.annotations[PATIENT][study.tables["subtypes"]["cluster"] == label]


def _microenvironment(study: Results, tests: pd.DataFrame | None) -> str:
    if tests is None:
        return ""
    differences = tests.drop(NON_TUMOUR, errors="ignore").query(f"qvalue < {ALPHA}")["difference"]
    clauses = []
    for word, signed in (("higher", differences), ("lower", -differences)):
        populations = signed[signed >= _NOTABLE].nlargest(_POPULATIONS_NAMED).index
        if len(populations):
            clauses.append(f"{word} for {listing(population_name(study, name) for name in populations)}")
    return f"It scores {', and '.join(clauses)}." if clauses else ""


def _typical_class(study: Results, label: int) -> str:
    """The known subtype that sets this one apart most or, without centroids, the level of a related trait that does."""
    if "subtype_classes" not in study.tables:
        return ""
    classes = study.tables["subtype_classes"].drop(columns="cluster[-1]", errors="ignore")
    names = [KNOWN_SUBTYPE] if "known_subtypes" in study.tables else _related_traits(study).index
    classes = classes[classes.index.isin(names, level="annotation")]
    here = classes[f"cluster[{label}]"]
    others = classes.sum(axis=1) - here
    known, others_known = (counts.groupby("annotation").transform("sum") for counts in (here, others))
    share, elsewhere = here / known, others / others_known
    if not (share > elsewhere).any():
        return ""
    name, level = row = (share - elsewhere).idxmax()
    level = outcome_names(study)[int(level)] if name == study.settings.outcome else level
    return (
        f"By {trait_phrase(study, name)} it is enriched for {quoted(level)}: {here[row]:,} of {known[row]:,} "
        f"({percent(share[row])}), against {percent(elsewhere[row])} in the other subtypes."
    )


def _hazard(study: Results, label: int) -> str:
    ratios = study.tables.get("subtype_hazards")
    if ratios is None or label not in ratios.index:
        return ""
    row = ratios.loc[label]
    verdict = "were not shown to fare differently from"
    if row["qvalue"] < ALPHA:
        verdict = "fared worse than" if row["hazard_ratio"] > 1 else "fared better than"
    average = (
        f"That is an average, since hazards were not proportional ({format_pvalue(row['proportional_pvalue'], 'p')})."
    )
    finding = f"Its patients {verdict} the rest ({hazard_ratio(study, row)})."
    return sentences(finding, average if row["proportional_pvalue"] < ALPHA else "")


def _evidence(study: Results, label: int, row: pd.Series) -> str:
    stable = f"It is stable when patients are resampled (Jaccard index {format_number(row['stability'])})."
    nearest, test = subtype_name(int(row["nearest"])), format_pvalue(row["distinct_pvalue"], "p")
    distinct = f"No gap was shown between it and {nearest} ({test}), so it may be a region of a continuum."
    if min(_patients(study, each).nunique() for each in (label, row["nearest"])) < _PATIENTS_TO_SHOW_A_GAP:
        distinct = f"No gap was shown between it and {nearest} ({test}), but they have too few patients to tell."
    if row["distinct"]:
        distinct = f"It is distinct: a gap separates it from its nearest subtype, {nearest} ({test})."
    clauses: list[str] = []
    found = of_subtype(study, "subtype_replication", label)
    for verdict, matches in () if found is None else found.groupby("replicated"):
        cohorts = (f"{quoted(name)} (r = {format_number(value)})" for name, value in matches["correlation"].items())
        clauses.insert(0, f"{'' if verdict else 'not '}replicated in {listing(cohorts)}")
    replicated = f"It was {', and '.join(clauses)}." if clauses else ""
    return sentences(stable if row["stability"] >= STABLE else "", distinct, replicated)
