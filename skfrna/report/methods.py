"""The methods of one run, as a paper would give them."""

from collections.abc import Iterator

from skfrna import __version__
from skfrna.analysis.results import Results
from skfrna.cohort.scale import MEANINGS
from skfrna.plot.display import ALPHA
from skfrna.report.evidence import evidence_of
from skfrna.report.words import count, event_name, listing, quoted


def methods_paragraph(study: Results) -> str:
    """What was done in this run, with its own numbers, and nothing that was not."""
    closing = (
        "Tests of effects are two-sided, intervals are of 95%, and q-values are Benjamini and Hochberg's, with a "
        f"threshold of {ALPHA}. The analysis used skfrna {__version__} with random seed {study.settings.seed}."
    )
    stages = (_samples, _preparation, _subtypes, _genes, _modules, _risk_model, _validation)
    return " ".join([*(sentence for stage in stages for sentence in stage(study)), closing])


def _names(study: Results, *roles: str) -> str:
    return listing(map(quoted, study.settings.columns(*roles)))


def _samples(study: Results) -> Iterator[str]:
    samples = study.samples
    left_out = f", after leaving out {count(len(samples.left_out), 'sample')}" if len(samples.left_out) else ""
    common = " that all cohorts measure" if study.settings.common_genes and study.cohorts else ""
    yield (
        f"We analysed {count(samples.X.shape[1], 'gene')}{common} in {count(len(samples.X), 'sample')} from "
        f"{count(samples.n_patients, 'patient')}{left_out}. The values were {MEANINGS[samples.scale]}."
    )
    if len(samples.copies):
        yield "Samples with nearly identical profiles were taken to be from one patient."
    if samples.scale == "log_counts":
        yield "They were converted back to counts."
    if samples.scale == "linear":
        yield f"Values under {study.preparation[0].floor_:g} were raised to that floor, and log2 was taken."


def _preparation(study: Results) -> Iterator[str]:
    steps, batch = study.preparation.named_steps, study.samples.batch
    chosen, kept = steps["genefilter"], study.expression.shape[1]
    level = f"at least {chosen.min_cpm:g} count per million" if chosen.min_cpm is not None else "a value"
    which = f"Of the genes with {level} in {chosen.min_fraction:.0%} of the samples or more"
    yield f"{which}, {f'the {kept:,} most variable' if kept == chosen.n_top else f'all {kept:,}'} were kept."
    removed = listing(map(quoted, [*([batch] if batch else []), *study.settings.columns("remove")]))
    preserved = f", preserving {_names(study, 'preserve')}" if study.settings.columns("preserve") else ""
    if "preffectimputer" in steps:
        trained = len(steps["preffectimputer"].history_) and steps["preffectimputer"].best_epoch_
        networks = " corrected by a conditional variational autoencoder" if trained else ""
        effects = f", which removed the effect of {removed}{preserved}" if removed else ""
        source = "adapted from PREFFECT (Mucaki et al. 2025)"
        yield f"Counts were denoised by a low-rank model{networks}, {source}{effects}."
        yield "They were then normalised by the trimmed mean of M-values to log2 counts per million."
    if "combat" in steps:
        yield f"The effect of {removed} was removed with ComBat{preserved}."


def _subtypes(study: Results) -> Iterator[str]:
    clusterer = study.clusterer
    yield (
        f"Subtypes were sought in the consensus of {clusterer.n_embeddings} UMAP embeddings, each clustered by HDBSCAN "
        "(after Bollon et al. 2022), and refined on the samples' neighbour graph."
    )
    if study.settings.clusters:
        yield f"Their number was set to {study.settings.clusters}."
    elif clusterer.n_clusters_ > 1:
        yield (
            "A one-sided test rejected a single population or gradient, and the number that best separated that graph "
            f"({clusterer.n_clusters_}) was taken."
        )
    else:
        yield "No subtypes were reported, since a one-sided test did not reject a single population or gradient."
    if not clusterer.in_fit_.all():
        yield f"The clustering left out {count((~clusterer.in_fit_).sum(), 'shallow, failed or incomplete sample')}."
    if "subtype_logrank" in study.tables:
        yield "Survival by subtype was estimated by the Kaplan-Meier method and compared by the log-rank test."


def _genes(study: Results) -> Iterator[str]:
    tested = {
        "subtype_markers": "each subtype against the rest",
        "comparison_genes": f"{quoted(study.settings.compare)}",
    }
    contrasts = [phrase for table, phrase in tested.items() if table in study.tables]
    if contrasts:
        terms = listing(
            map(quoted, dict.fromkeys(filter(None, [study.samples.batch, *study.settings.columns("remove")])))
        )
        weights = (
            " with precision weights for counts, as in limma-voom" if study.samples.are_counts else ", as in limma"
        )
        design = f", with {terms} in the design" if terms else ""
        yield (
            f"All expressed genes were tested for {listing(contrasts, 'and for')} by moderated linear models{weights}, "
            f"on the values before any denoising or batch removal{design}."
        )
    if "gene_set_scores" in study.tables:
        scored = count(study.tables["gene_set_scores"].shape[1], "gene set")
        likewise = ", and the scores were tested likewise" if contrasts else ""
        yield f"Each sample was scored for {scored} by ssGSEA{likewise}."


def _modules(study: Results) -> Iterator[str]:
    network = study.network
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
            f"least {network.min_module_size} genes a module, merged at a correlation of {merged:g}) "
            f"gave {count(len(network.module_names_), 'module')}, each summarised by a meta-gene."
        )
    if "enrichment" in study.tables:
        yield "Modules were tested for gene sets by the hypergeometric test, against the genes of the network."
    if "module_survival" in study.tables:
        yield "Each meta-gene was tested by Cox regression."


def _risk_model(study: Results) -> Iterator[str]:
    if study.outcome is None or study.risk_model is None:
        return
    final, used = study.risk_model[-1], evidence_of(study)[-1].result.cohorts
    size = f"{count(used['n'].sum(), 'sample')} with {count(used['events'].sum(), 'event')}"
    covariates = f", together with {_names(study, 'covariates')}" if study.settings.columns("covariates") else ""
    if study.outcome.kind == "survival":
        terms = "genes" if study.network is None else "genes and their meta-genes"
        yield (
            f"The time to {event_name(study)} was modelled in {size} by ridge-penalised Cox regression on the {terms}"
            f"{covariates}. The risk groups were cut so as to be of equal size in training."
        )
        return
    chosen = "chosen by t-test" if final.passed_alpha_ else f"the best by t-test, though none had p < {final.alpha:g}"
    yield (
        f"The risk of {event_name(study)} was modelled in {size} by logistic regression on {listing(final.selected_)} "
        f"({chosen}; after Zador et al. 2020){covariates}."
    )
    if study.outcome.kind == "horizon":
        yield "Patients censored earlier were accounted for by inverse probability of censoring weights."


def _validation(study: Results) -> Iterator[str]:
    evidence = evidence_of(study)
    if not evidence:
        return
    folds, group = evidence[-1], study.settings.hold_out or study.samples.batch
    whole = f" and each {quoted(group)}" if group else ""
    yield (
        f"The model was assessed by {len(folds.result.cohorts)}-fold cross-validation that kept each patient{whole} on "
        "one side and refitted every step from the choice of genes on; the intervals allow for the folds' dependence."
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
    adjusted = (
        f", adjusted for {_names(study, 'grade', 'covariates')}"
        if study.settings.columns("grade", "covariates")
        else ""
    )
    yield f"We report the {folds.measure} and the {folds.ratio} per standard deviation of the score{adjusted}."
