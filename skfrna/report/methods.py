"""The methods of one run, as a paper would give them."""

from collections.abc import Iterator

from skfrna import __version__
from skfrna.analysis.results import Results
from skfrna.analysis.risk import held_out
from skfrna.cohort.scale import MEANINGS
from skfrna.plot.display import ALPHA
from skfrna.report.performance import performance_of
from skfrna.report.summary.samples import floor_sentence
from skfrna.report.words import (
    annotations_in,
    count,
    event_name,
    has_competing_events,
    hazard_name,
    listing,
    prior_name,
    quoted,
    survival_test,
)


def methods_paragraph(study: Results) -> str:
    """What was done in this run, with its own numbers, and nothing that was not. Each topic has a line."""
    topics = ((_samples, _preparation), (_subtypes,), (_genes, _scores), (_modules,), (_risk_model, _validation))
    lines = [" ".join(sentence for stage in stages for sentence in stage(study)) for stages in topics]
    closing = (
        "Tests of effects are two-sided, confidence intervals are of 95%, and q-values are Benjamini and "
        f"Hochberg's, with a threshold of {ALPHA}. The analysis used skfrna {__version__} with random seed "
        f"{study.settings.seed}."
    )
    return "\n".join([*filter(None, lines), closing])


def _removed(study: Results) -> str:
    """The batch and the other technical annotations."""
    names = dict.fromkeys(filter(None, [study.samples.batch, *study.settings.columns("remove")]))
    return listing(map(quoted, names))


def _clause(words: str, names: str) -> str:
    return f", {words} {names}" if names else ""


def _samples(study: Results) -> Iterator[str]:
    samples = study.samples
    reasons = (f"{count(number, 'sample')} ({reason})" for reason, number in samples.left_out.value_counts().items())
    left_out = f", after leaving out {listing(reasons)}" if len(samples.left_out) else ""
    common = " that all cohorts measure" if study.settings.common_genes and study.cohorts else ""
    yield (
        f"We analysed {count(samples.X.shape[1], 'gene')}{common} in {count(len(samples.X), 'sample')} from "
        f"{count(samples.n_patients, 'patient')}{left_out}. The values were {MEANINGS[samples.scale]}."
    )
    if len(samples.copies) and not samples.stated_patients:
        yield "Samples with nearly identical profiles were taken to be from one patient."
    if samples.scale == "log_counts":
        yield "They were converted back to counts."
    yield from filter(None, [floor_sentence(study)])


def _preparation(study: Results) -> Iterator[str]:
    if study.preparation is None or study.expression is None:
        return
    steps, batch = study.preparation.named_steps, study.samples.batch
    chosen, kept = steps["genefilter"], study.expression.shape[1]
    level = f"at least {chosen.min_cpm:g} count per million" if chosen.min_cpm is not None else "a value"
    which = f"Of the genes with {level} in {chosen.min_fraction:.0%} of the samples or more"
    yield f"{which}, {f'the {kept:,} most variable' if kept == chosen.n_top else f'all {kept:,}'} were kept."
    removed, preserved = _removed(study), _clause("preserving", annotations_in(study, "preserve"))
    if "preffectimputer" in steps:
        networks = (
            " corrected by a conditional variational autoencoder"
            if steps["preffectimputer"].model_ == "vae"
            else ", without neural networks"
        )
        yield f"Counts were denoised by a low-rank linear model{networks}, adapted from PREFFECT (Mucaki et al. 2025)."
        if removed:
            yield f"It removed the effect of {removed}{preserved}."
        if study.settings.reference_batch is not None and batch:
            yield f"It repaired each sample's own damage, with {quoted(study.settings.reference_batch)} as the target."
    if "countnormalizer" in steps:
        yield "Counts were normalised by the trimmed mean of M-values to log2 counts per million."
    if "combat" in steps:
        yield f"The effect of {removed} was removed with ComBat{preserved}."


def _subtypes(study: Results) -> Iterator[str]:
    clusterer = study.clusterer
    if clusterer is None:
        return
    yield (
        "Subtypes were sought by spectral clustering of a fuzzy neighbour graph (McInnes et al. 2018), pooled over "
        "four views of the principal components. The consensus of UMAP embeddings gave that clustering one of its "
        "starting points."
    )
    if study.settings.clusters:
        yield f"Their number was set to {study.settings.clusters}."
    elif clusterer.n_clusters_ > 1:
        yield (
            "A one-sided test rejected a single population or gradient. The number of subtypes, "
            f"{clusterer.n_clusters_}, maximised the graph's modularity plus its eigengap."
        )
    else:
        yield "No subtypes were reported, since a one-sided test did not reject a single population or gradient."
    if not clusterer.in_fit_.all():
        placed = count((~clusterer.in_fit_).sum(), "shallow or incomplete sample")
        yield f"The clustering was fitted without {placed}, which it placed afterwards."
    if clusterer.n_clusters_ > 1:
        yield (
            f"A subtype's stability is its mean Jaccard index (Hennig 2007) over {clusterer.n_resamples} resamples of "
            "80% of the patients, which also give the consensus matrix (Monti et al. 2003). It was called distinct if, "
            "on its linear discriminant with the nearest subtype, the patients on both sides of a cut lay farther from "
            "it than a unimodal density allows (Johnson and Rogers 1951; one-sided p < 0.05)."
        )
    if "subtype_replication" in study.tables:
        yield (
            "It was called replicated if its centred centroid correlated above 0.5, and more than a random group's "
            "would, with that of a cluster found independently in a further cohort (after Planey and Gevaert 2016)."
        )
    if "known_subtypes" in study.tables:
        centre = {"cohort": "centring genes on the cohort's medians", "none": "no centring"}.get(
            str(study.settings.centring), f"centring genes on medians balanced for {quoted(study.settings.balance)}"
        )
        yield f"Known subtypes were called by the nearest centroid, by Spearman correlation after {centre}."
    if "subtype_logrank" in study.tables:
        method = "Aalen-Johansen" if has_competing_events(study) else "Kaplan-Meier"
        yield f"The subtypes' curves are {method} estimates, and were compared by {survival_test(study)}."
    if "subtype_hazards" in study.tables:
        yield f"Each subtype's {hazard_name(study)} against the rest is from Cox regression."


def _genes(study: Results) -> Iterator[str]:
    settings = study.settings
    compared = f"by {quoted(settings.compare)}" if settings.compare else f"under the design {settings.design}"
    tested = {"subtype_markers": "between each subtype and the rest", "comparison_genes": compared}
    contrasts = [phrase for table, phrase in tested.items() if table in study.tables]
    if contrasts:
        terms = _removed(study)
        weights = " with precision weights, as in limma-voom" if study.samples.are_counts else ", as in limma"
        design = f", with {terms} in the design" if terms else ""
        yield (
            f"All expressed genes were tested for differential expression {', and '.join(contrasts)}. The tests used "
            f"moderated linear models{weights}, on the values before any denoising or batch removal{design}."
        )
        if study.samples.n_patients < len(study.samples.X) and study.samples.stated_patients:
            yield "The tests allowed for the samples that share a patient."
        if study.samples.are_counts:
            yield (
                "For these tests the commonest log fold change was taken as zero, and any groups that differed in "
                "sequencing depth were first thinned to the same depth."
            )
    if {"subtype_gene_sets", "comparison_gene_sets"} & set(study.tables):
        sets = (
            count(len(study.gene_sets), "gene set")
            if settings.gene_sets
            else "MSigDB's hallmark gene sets (Liberzon et al. 2015)"
        )
        yield (
            f"Enrichment scores on the moderated t were computed for {sets}, with p-values from rotating the "
            "samples' residuals and shuffling the genes' true effects."
        )


def _scores(study: Results) -> Iterator[str]:
    if "gene_set_scores" in study.tables:
        yield f"Each sample was scored for {count(study.tables['gene_set_scores'].shape[1], 'gene set')} by ssGSEA."
    if "microenvironment" in study.tables:
        yield "Cell populations were scored by the markers of MCP-counter (Becht et al. 2016)."
    if {"gene_set_scores", "microenvironment"} & set(study.tables) and _removed(study):
        yield f"The scores are of the observed values, and ComBat removed the effect of {_removed(study)} from them."


def _modules(study: Results) -> Iterator[str]:
    network = study.network
    if not study.settings.runs("modules"):
        return
    if network is None:
        size = study.settings.min_module_size
        yield f"Weighted gene co-expression network analysis found no module of {size} genes or more."
        return
    if network.power_ is None:
        yield "The genes were too few for a co-expression network, and were taken as one module."
    else:
        merged = 1 - network.merge_threshold
        yield (
            f"Weighted gene co-expression network analysis ({network.network} network, power {network.power_:g}, at "
            f"least {network.min_module_size} genes a module, merged at a correlation of {merged:g}, "
            f"least module membership {network.min_kme:g}) "
            f"gave {count(len(network.module_names_), 'module')}, each summarised by a meta-gene."
        )
    if "enrichment" in study.tables:
        yield "Modules were tested for gene sets by the one-sided hypergeometric test, against the network's genes."
    if "module_survival" in study.tables:
        yield "Each meta-gene was tested by Cox regression."
    if "module_preservation" in study.tables:
        yield "Each module's preservation in further cohorts was measured by Zsummary (Langfelder et al. 2011)."


def _risk_model(study: Results) -> Iterator[str]:
    if study.outcome is None or study.risk_model is None:
        return
    final, used = study.risk_model[-1], performance_of(study)[-1].result.cohorts
    size = f"{count(used['n'].sum(), 'sample')} with {count(used['events'].sum(), 'event')}"
    covariates = _clause("together with", annotations_in(study, "covariates"))
    if study.outcome.kind == "survival":
        prior = f" A further term, with a positive prior mean, was {prior_name(study)}, over the genes kept."
        prior = "" if final.prior_coef_ is None else prior
        yield (
            f"The time to {event_name(study)} was modelled in {size} by ridge-penalised Cox regression on the genes"
            f"{covariates}.{prior} The score's effect was allowed to change with time, and the risk groups were cut "
            "so as to be of equal size in training."
        )
        if has_competing_events(study):
            yield "A second cause-specific model was fitted to the competing events, to give cumulative incidences."
        return
    chosen = "chosen by t-test" if final.passed_alpha_ else f"the best by t-test, though none had p < {final.alpha:g}"
    yield (
        f"The risk of {event_name(study)} was modelled in {size} by logistic regression on {listing(final.selected_)} "
        f"({chosen}; after Zador et al. 2020){covariates}."
    )
    if study.outcome.kind == "horizon":
        yield "Patients censored earlier were accounted for by inverse probability of censoring weights."


def _validation(study: Results) -> Iterator[str]:
    evidence = performance_of(study)
    if not evidence:
        return
    folds, group = evidence[-1], held_out(study)
    whole = f", and of each {quoted(group)}," if group else ""
    yield (
        f"The model was assessed by {len(folds.result.cohorts)}-fold cross-validation, with the samples of each "
        f"patient{whole} in one fold. Every step from the choice of genes on was refitted in each, and the confidence "
        "intervals allow for the folds' dependence."
    )
    if evidence[0].external:
        cohorts = evidence[0].result.cohorts
        sizes = listing(
            (f"{quoted(name)} ({count(n, 'sample')})" for name, n in cohorts["n"].items()), most=len(cohorts)
        )
        yield f"It was validated in {sizes}, after adaptation to each cohort's expression without its outcomes."
        if any(len(cohort.copies) for cohort in study.cohorts.values()):
            yield "Near copies of another cohort's samples were left out of the validation."
        if len(evidence[0].judged) > 1:
            yield "The cohorts were pooled by random-effects meta-analysis."
    adjusted = _clause("adjusted for", annotations_in(study, "grade", "covariates"))
    ratio = hazard_name(study) if folds.is_timed else folds.ratio
    yield f"We report the {folds.measure}, and the {ratio} per standard deviation of the score{adjusted}."
