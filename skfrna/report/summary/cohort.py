"""What the summary says of the discovery cohort: its subtypes, genes, modules and samples."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from skfrna.analysis.results import Results
from skfrna.cohort import annotation
from skfrna.cohort.scale import MEANINGS
from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import subtype_name
from skfrna.plot.text import format_number, format_pvalue
from skfrna.report.confounders import technical_factors
from skfrna.report.summary.finding import Finding
from skfrna.report.words import MOST_LISTED, count, listing, quoted

# Hennig's (2007) Jaccard index from which a cluster counts as stable.
_STABLE = 0.75
# Most real cohorts have a few outliers.
_MANY_FLAGGED = 0.05


def findings(study: Results) -> list[Finding]:
    """Those that apply, in the order of the report's sections."""
    return [_subtypes(study), *_subtype_survival(study), *_comparison(study), _modules(study), _samples(study)]


def _subtypes(study: Results) -> Finding:
    clusterer = study.clusterer
    test = f"{format_pvalue(clusterer.structure_pvalue_, 'p')}; subtypes need p < {ndtr(-clusterer.min_structure):.3f}"
    if clusterer.is_gradient_ and clusterer.n_clusters_ < 2:
        detail = (
            f"The samples vary along one axis without a gap ({test}). Tumour purity often does "
            "this, so compare each sample's place on it with the pathologist's estimate."
        )
        return Finding("There are no subtypes, but a gradient.", detail, "caution", "subtypes")
    if clusterer.n_clusters_ < 2:
        if study.settings.clusters == 1:
            return Finding("No subtypes were looked for.", "One cluster was asked for.", "result", "subtypes")
        detail = f"The samples were not shown to be more clustered than one population ({test})."
        return Finding("There is no evidence of subtypes.", detail, "result", "subtypes")

    clusters, unplaced = study.tables["subtype_summary"], np.sum(clusterer.labels_ < 0)
    smallest, largest = clusters["size"].agg(["min", "max"])
    sizes = listing(clusters["size"]) if len(clusters) <= MOST_LISTED else f"from {smallest} to {largest}"
    claim = f"{len(clusters)} subtypes were {'asked for' if study.settings.clusters else 'found'}"
    detail = f"They hold {sizes} samples" + (f"; {unplaced} fit none." if unplaced else ".")
    agreement = study.tables["subtype_agreement"].drop(list(technical_factors(study)), errors="ignore")
    related = agreement.query(f"qvalue < {ALPHA}")["association"].head(3)
    if len(related):
        names = listing(f"{quoted(name)} ({format_number(value)})" for name, value in related.items())
        detail += f" On a scale from 0 to 1 they are associated with {names}."
    if clusterer.structure_ < clusterer.min_structure:
        kind = "one gradient, such as tumour purity" if clusterer.is_gradient_ else "one population"
        detail += f" The samples were not shown to be more clustered than {kind} ({test})."
        return Finding(f"{claim}, but the data do not support any.", detail, "warning", "subtypes")
    unstable = [subtype_name(label) for label in clusters.index[clusters["stability"] < _STABLE]]
    if unstable:
        detail += f" {listing(unstable)} changed from run to run (stability under {_STABLE})."
        return Finding(f"{claim}, not all of them stable.", detail, "caution", "subtypes")
    return Finding(f"{claim}, and each is stable from run to run.", detail, "result", "subtypes")


def _subtype_survival(study: Results) -> Iterator[Finding]:
    if "subtype_logrank" not in study.tables:
        return
    test = study.tables["subtype_logrank"].iloc[0]
    size = f"{count(test['n'], 'patient')} with {count(test['events'], 'event')}"
    if test["events"] < MIN_EVENTS_FOR_INTERVAL:
        yield Finding("There are too few events to compare the subtypes' survival.", f"{size}.", "caution", "subtypes")
        return
    claim = "differ" if test["pvalue"] < ALPHA else "were not shown to differ"
    detail = f"Log-rank {format_pvalue(test['pvalue'], 'p')} on {size}, not adjusted for anything."
    yield Finding(f"The subtypes {claim} in their time to the event.", detail, "result", "subtypes")


def _comparison(study: Results) -> Iterator[Finding]:
    if "comparison_genes" not in study.tables:
        return
    genes = study.tables["comparison_genes"]
    found = np.sum(genes["qvalue"] < ALPHA)
    verb = "differs" if found == 1 else "differ"
    claim = f"{found:,} of {count(len(genes), 'gene')} {verb} by {quoted(study.settings.compare)}."
    size = count(annotation(study.samples.X, str(study.settings.compare), allow_missing=True).count(), "sample")
    compared = "".join(f"The comparison is {name}, on {size}. " for name in genes["comparison"].head(1))
    yield Finding(claim, f"{compared}A gene counts at q < {ALPHA}.", "result", "comparison")


def _modules(study: Results) -> Finding:
    if study.network is None:
        detail = f"No {study.settings.min_module_size} genes or more move together beyond chance."
        return Finding("No gene module was found.", detail, "result", "modules")
    modules = study.tables["modules"]
    detail = f"Modules hold {modules['n_genes'].sum():,} of the {count(study.expression.shape[1], 'gene')} analysed."
    if "module_survival" in study.tables:
        related = study.tables["module_survival"].query(f"qvalue < {ALPHA}").sort_values("pvalue").index
        verb = "are" if len(related) > 1 else "is"
        detail += f" {listing(related, most=5) or 'None'} {verb} associated with the time to the event at q < {ALPHA}."
    claim = f"{count(len(modules), 'gene module')} {'was' if len(modules) == 1 else 'were'} found."
    return Finding(claim, detail, "result", "modules")


def _samples(study: Results) -> Finding:
    samples = study.samples
    patients = f" from {count(samples.n_patients, 'patient')}" if samples.n_patients < len(samples.X) else ""
    floor = f", with values under {study.preparation[0].floor_:g} raised to that" if samples.scale == "linear" else ""
    claim = f"{count(len(samples.X), 'sample')}{patients} were analysed as {MEANINGS[samples.scale]}{floor}."
    flagged = study.tables["sample_qc"]["outlier"]
    if samples.control_qc is not None:
        flagged = flagged | samples.control_qc["outlier"].reindex(flagged.index, fill_value=False)
    notes = []
    if len(samples.left_out):
        notes.append(f"Left out: {listing(samples.left_out.index, most=5)}.")
    if flagged.any():
        notes.append(f"Flagged by quality control, and kept: {listing(flagged.index[flagged], most=5)}.")
    if len(samples.copies):
        pairs = samples.copies["sample_id"].astype(str) + " = " + samples.copies["copy_id"].astype(str)
        notes.append(f"Near copies, which count as one patient: {listing(pairs, most=3)}.")
    for name, cohort in study.cohorts.items():
        repeated = int(np.sum(cohort.outcome.used & ~cohort.judged))
        if repeated:
            notes.append(f"Left out of {quoted(name)} as patients of another cohort: {count(repeated, 'sample')}.")
    detail = " ".join(notes) or "None was flagged by quality control."
    return Finding(claim, detail, "caution" if flagged.mean() > _MANY_FLAGGED else "result", "samples")
