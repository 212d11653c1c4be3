"""What the summary says of differential expression and of the modules."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from skfrna.analysis.confounding import purity_columns
from skfrna.analysis.results import Results
from skfrna.analysis.traits import NON_TUMOUR
from skfrna.cohort import annotation_table
from skfrna.cohort.patients import PATIENT
from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.plot.display import ALPHA
from skfrna.plot.text import format_number, term_name
from skfrna.report.confounders import MEDIUM, factor_phrases
from skfrna.report.summary.finding import Finding, sentences
from skfrna.report.words import (
    count,
    event_name,
    gene_names,
    hazard_ratio,
    listing,
    population_name,
    quoted,
    samples_of_patients,
    trait_names,
    trait_phrase,
)

# Langfelder et al. (2011): a Zsummary above 10 is strong evidence of preservation, and one under 2 is none.
NOT_PRESERVED, PRESERVED = 2, 10
# From here a cell population's score shares half its variance with a meta-gene.
_FOLLOWS = 0.7
_GENES_NAMED, _PATHWAYS_NAMED, _MODULES_DESCRIBED = 4, 3, 5


def comparisons(study: Results) -> Iterator[Finding]:
    """For each comparison, the genes and pathways that differ."""
    if "comparison_genes" not in study.tables:
        return
    sets = study.tables.get("comparison_gene_sets")
    known = annotation_table(study.samples.X).dropna(subset=study.settings.columns("compare", "design"))
    size = f"The tests are of {samples_of_patients(known[PATIENT])}, at q < {ALPHA}."
    for name, genes in study.tables["comparison_genes"].groupby("comparison", sort=False):
        found, own_sets = genes.query(f"qvalue < {ALPHA}"), None if sets is None else sets[sets["comparison"] == name]
        where = _compared(study, str(name))
        claim = f"{len(found):,} of {count(len(genes), 'gene')} {'differs' if len(found) == 1 else 'differ'} {where}."
        if found.empty:
            claim = f"None of {count(len(genes), 'gene')} was shown to differ {where}."
        if has_several_levels(genes):
            biology = sentences(
                _labelled("Top genes", gene_names(study, found.index[:_GENES_NAMED])),
                "" if own_sets is None else _labelled("Top pathways", _top_sets(own_sets)),
            )
        else:
            up, down = (found.index[sign * found["log_fold_change"] > 0] for sign in (1, -1))
            biology = sentences(_direction(study, up, "higher"), _direction(study, down, "lower"), pathways(own_sets))
        yield Finding(claim, sentences(biology, size))


def _compared(study: Results, name: str) -> str:
    """A comparison in a sentence. A formula's name for a level does not show the direction."""
    if study.settings.compare:
        return f"by {quoted(study.settings.compare)} ({name})"
    term = re.fullmatch(r"(\w+)\[T\.([^\]]+)\]", name)
    return f"in {quoted(name)}" + (f" ({term[2]} vs the reference level of {quoted(term[1])})" if term else "")


def _direction(study: Results, genes: pd.Index, word: str) -> str:
    leading = listing(gene_names(study, genes[:_GENES_NAMED]))
    return f"{count(len(genes), 'gene')} {_is(genes)} {word}, led by {leading}." if leading else ""


def has_several_levels(genes: pd.DataFrame) -> bool:
    """Whether a comparison's table is of an F test, which has no one direction."""
    return bool(genes.dropna(axis=1, how="all").columns.str.startswith("log_fold_change[").any())


def pathways(tests: pd.DataFrame | None) -> str:
    """The top gene sets on each side of a table of `gene_set_test`."""
    if tests is None:
        return ""
    higher, lower = (_top_sets(tests[sign * tests["nes"] > 0]) for sign in (1, -1))
    found = sentences(_labelled("Higher pathways", higher), _labelled("Lower pathways", lower))
    return found or "No pathway was shown to differ."


def modules(study: Results) -> Iterator[Finding]:
    """The number of modules, and then those that go with survival and the largest."""
    if not study.settings.runs("modules"):
        return
    if study.network is None:
        size = study.settings.min_module_size
        yield Finding("No gene module was found.", f"No {size} genes or more move together beyond chance.")
        return
    table = study.tables["modules"]
    prognostic, n_genes = prognostic_modules(study), len(study.tables["module_genes"])
    detail = [f"Modules hold {table['n_genes'].sum():,} of the {count(n_genes, 'gene')} analysed."]
    if module_hazards(study) is not None:
        number = f"{len(prognostic) or 'None'} of the modules {_is(prognostic)}"
        detail.append(f"{number} associated with the time to the event at q < {ALPHA}.")
    if "module_preservation" in study.tables:
        for name, tests in study.tables["module_preservation"].groupby("cohort", sort=False):
            strongly = (tests["z_summary"] > PRESERVED).sum()
            detail.append(f"Strongly preserved in {quoted(name)}: {strongly} (Zsummary above {PRESERVED}).")
    if len(table) > _MODULES_DESCRIBED:
        detail.append(f"The {_MODULES_DESCRIBED} {'most prognostic or ' if len(prognostic) else ''}largest follow.")
    claim = f"{count(len(table), 'gene module')} {'was' if len(table) == 1 else 'were'} found."
    ranked = ranked_modules(study)
    yield Finding(claim, sentences(*detail), "result", tuple(_technical_modules(study, ranked[_MODULES_DESCRIBED:])))
    for name in ranked[:_MODULES_DESCRIBED]:
        yield _module(study, name, name in prognostic)


def module_hazards(study: Results) -> pd.DataFrame | None:
    """The modules' Cox regressions, if the events can carry a confidence interval."""
    has_events = study.outcome is not None and study.outcome.table["event"].sum() >= MIN_EVENTS_FOR_INTERVAL
    return study.tables.get("module_survival") if has_events else None


def prognostic_modules(study: Results) -> pd.Index:
    """The modules that are associated with the time to the event, the strongest first."""
    tests = module_hazards(study)
    return pd.Index([]) if tests is None else tests.query(f"qvalue < {ALPHA}").sort_values("pvalue").index


def ranked_modules(study: Results) -> list[str]:
    """The prognostic modules, and then the others by size."""
    by_size = study.tables["modules"].sort_values("n_genes", ascending=False, kind="stable").index
    return list(dict.fromkeys([*prognostic_modules(study), *by_size]))


def hub_genes(study: Results, module: str, number: int) -> list[str]:
    """The genes that rise most closely with a module's meta-gene."""
    genes = study.tables["module_genes"]
    return gene_names(study, genes.loc[genes["module"] == module, "kme"].nlargest(number).index)


def module_pathways(study: Results, module: str, number: int) -> list[str]:
    """The gene sets that a module is most enriched for. Those that fall as its meta-gene rises say so."""
    if "enrichment" not in study.tables:
        return []
    table = study.tables["enrichment"]
    found = table[(table["module"] == module) & (table["qvalue"] < ALPHA)].head(number)
    return [term_name(row.term) + " (inversely)" * (row.direction == "down") for row in found.itertuples()]


def closest_population(study: Results, module: str) -> str:
    """The cell population whose score a module's meta-gene follows closely, with their correlation; or nothing."""
    if "module_microenvironment" not in study.tables:
        return ""
    correlations = study.tables["module_microenvironment"].loc[module, "correlation"].dropna()
    populations = correlations.drop(NON_TUMOUR, errors="ignore")
    candidates = populations if (populations.abs() >= _FOLLOWS).any() else correlations
    if not (candidates.abs() >= _FOLLOWS).any():
        return ""
    closest = candidates.abs().idxmax()
    return f"{population_name(study, closest)} (r = {format_number(candidates[closest])})"


def _module(study: Results, name: str, is_prognostic: bool) -> Finding:
    size, hubs = (
        count(study.tables["modules"].loc[name, "n_genes"], "gene"),
        listing(hub_genes(study, name, _GENES_NAMED)),
    )
    sets, population = listing(module_pathways(study, name, 2)), closest_population(study, name)
    claim = f"{name} ({size}) is led by {hubs}" + (f", and enriched for {sets}." if sets else ".")
    related = ", and with ".join(
        filter(None, [population and f"the score for {population}", _closest_trait(study, name)])
    )
    detail = [f"It correlates with {related}." if related else ""]
    if is_prognostic:
        row = study.tables["module_survival"].loc[name]
        fared = "worse" if row["hazard_ratio"] > 1 else "better"
        evidence = f"per standard deviation, {hazard_ratio(study, row)}; unadjusted"
        detail.append(f"Patients in whom it is higher fared {fared} ({evidence}).")
    qualifiers = list(_technical_modules(study, [name]))
    if "module_preservation" in study.tables:
        tests = study.tables["module_preservation"].xs(name, level="module").dropna(subset="z_summary")
        for cohort, z, n_genes in tests[["z_summary", "n_genes"]].itertuples():
            # Zsummary grows with the number of genes, of which another platform may have few.
            where = f"in {quoted(cohort)} (Zsummary {format_number(z, 1)}, on {n_genes:,} of its genes)."
            if z < NOT_PRESERVED:
                qualifiers.append(Finding(f"It was not shown to be preserved {where}", level="caution"))
            else:
                detail.append(f"It is {'strongly' if z > PRESERVED else 'moderately'} preserved {where}")
    return Finding(claim, sentences(*detail), "result", tuple(qualifiers))


def _related_traits(study: Results, names: Sequence[str]) -> pd.DataFrame:
    """These modules' notable correlations with each ``trait`` or its ``level``, the strongest first."""
    tests = study.tables.get("module_traits")
    if tests is None:
        return pd.DataFrame(columns=["module", "trait", "level", "correlation"])
    tests = tests.loc[names].reset_index().query(f"qvalue < {ALPHA} and abs(correlation) >= {MEDIUM}")
    # The two levels of a trait are equally strong.
    tests = tests.iloc[np.lexsort((-tests["correlation"], -tests["correlation"].abs().round(6)))]
    known = [*study.settings.columns(), *trait_names(study)]
    traits = [max((name for name in known if f"{row}=".startswith(f"{name}=")), key=len) for row in tests["trait"]]
    levels = [row[len(trait) + 1 :] for row, trait in zip(tests["trait"], traits, strict=True)]
    return tests.assign(trait=traits, level=levels)


def _closest_trait(study: Results, module: str) -> str:
    tests = _related_traits(study, [module])
    tests = tests[~tests["trait"].isin(list(factor_phrases(study)))]
    if tests.empty:
        return ""
    trait, level, correlation = tests.iloc[0][["trait", "level", "correlation"]]
    name = event_name(study) if trait == study.settings.outcome else trait_phrase(study, trait)
    name = f"{quoted(level)} in {name}" if level else name
    return f"{name} (r = {format_number(correlation)})"


def _technical_modules(study: Results, names: Sequence[str]) -> Iterator[Finding]:
    """A caution for each technical factor, the tumour content apart, that any of these modules follows."""
    tests = _related_traits(study, names)
    for factor, phrase in factor_phrases(study).items():
        strongest = tests[tests["trait"] == factor].drop_duplicates("module").set_index("module")["correlation"]
        if len(strongest) and factor not in (NON_TUMOUR, *purity_columns(study.settings)):
            claim = f"{listing(strongest.index)} {_is(strongest.index)} correlated with {phrase}."
            size = f"{'is' if len(strongest) == 1 else 'reaches'} {format_number(strongest.iloc[0])}"
            yield Finding(claim, f"The correlation {size} (q < {ALPHA}), so the cause may be technical.", "caution")


def _is(subjects: pd.Index) -> str:
    return "are" if len(subjects) > 1 else "is"


def _top_sets(tests: pd.DataFrame) -> list[str]:
    found = tests.query(f"qvalue < {ALPHA}")
    return [term_name(name) for name in found.index[:_PATHWAYS_NAMED]]


def _labelled(label: str, names: list[str]) -> str:
    return f"{label}: {listing(names)}." if names else ""
