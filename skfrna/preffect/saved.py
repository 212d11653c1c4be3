"""The keys under which a fitted model is saved."""

from skfrna.preffect.background import Background
from skfrna.preffect.covariates import Covariates
from skfrna.preffect.fitted_model import Model, Structure, Tissue, TrainingSamples
from skfrna.preffect.input_counts import Reader
from skfrna.preffect.linear.dispersion import GeneNoise, Stopping
from skfrna.preffect.linear.low_rank import LowRank, Members
from skfrna.preffect.linear.model import Borrowed, Levels, LinearModel
from skfrna.preffect.repair import Repair
from skfrna.preffect.tissues import Pairings
from skfrna.schema import Part, Schema

_STRUCTURE = Schema(
    likelihood="likelihood",
    tissues="tissues",
    batch="batch",
    graph="graph",
    remove="remove",
    preserve="preserve",
    n_latent="n_latent",
    n_hidden="n_hidden",
    n_layers="n_layers",
    n_heads="n_heads",
    n_neighbors="n_neighbors",
)
_COVARIATES = Schema(
    batch="batch",
    preserved="preserved",
    removed="removed",
    preserved_means="preserved_means",
    removed_means="removed_means",
    batches="batches",
    batches_of_one="lone",
    n_batches_averaged="n_founding",
)
_INPUT = Schema(
    columns="columns",
    gene_codes="genes",
    covariates=Part("covariates", Covariates, _COVARIATES),
    gene_shares="shares",
    background=Part("background", Background, Schema(levels="levels", depth_power="depth_power")),
)
_LEVELS = Schema(
    zero_inflated="zero_inflated",
    typical_depth="typical_depth",
    frequencies="frequencies",
    variation="variation",
    baseline="baseline",
    centre="centre",
    scale="scale",
)
_MEMBERS = Schema(scores="scores", remainders="remainders", weights="weights", leverages="leverages")
_LOW_RANK = Schema(
    axes="axes",
    sums_of_squares="squares",
    penalty="penalty",
    n_samples="n_samples",
    samples=Part("members", Members, _MEMBERS),
)
_REFERENCE = Schema(genes="genes", low_rank=Part("low_rank", LowRank, _LOW_RANK), share="share")
_LINEAR = Schema(
    levels=Part("levels", Levels, _LEVELS),
    low_rank=Part("low_rank", LowRank, _LOW_RANK),
    with_reference=Part("borrowed", Borrowed, _REFERENCE),
    genes=Part("genes", GeneNoise, Schema(effects="effects", log_dispersion="log_dispersion", dropout="dropout")),
    sample_noise_fit=Part("stopping", Stopping, Schema(most_steps="most_steps", least_change="least_change")),
    depth_of_log_scale="log_depth",
    gap_factors="typical_ratios",
    most_roughness="most_roughness",
    latent_axes="basis",
)
_SAMPLES = Schema(marker_genes="markers", marker_counts="marks", ids="ids", design="design", latent="anchors")
_TISSUE = Schema(
    input=Part("reader", Reader, _INPUT),
    linear=Part("linear", LinearModel, _LINEAR),
    samples=Part("training", TrainingSamples, _SAMPLES),
    latent_spread="spread",
    edge_density="edge_density",
)
_PAIRINGS = Schema(tissues_present="patterns", n_patients="sizes", latent_products="products")
_REPAIR = Schema(
    frozen_batch="batch",
    genes="genes",
    depth="depth",
    n_frozen="n_frozen",
    frozen_levels="frozen_levels",
    damaged_levels="damaged_levels",
    components="components",
    gene_variance="gene_variance",
    damage_directions="damage",
    damage_variance="damage_variance",
)
_MODEL = Schema(
    structure=Part("structure", Structure, _STRUCTURE),
    tissues=Part("tissues", Tissue, _TISSUE, many=True),
    pairings=Part("pairings", Pairings, _PAIRINGS),
    joint_axes="joint",
    repair=Part("repair", Repair, _REPAIR),
    network_weights="weights",
    history="history",
    best_epoch="best_epoch",
    case_mix_known="case_mix_known",
)
SCHEMA = Schema(model=Part("state_", Model, _MODEL))
