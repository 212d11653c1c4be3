"""From expression to the modules of its co-expression network."""

from typing import NamedTuple

import numpy as np
from joblib import Memory

from skfrna.coexpression.blocks import split_into_blocks
from skfrna.coexpression.correlation import Profiles, pearson
from skfrna.coexpression.devices import device_with_room
from skfrna.coexpression.eigengenes import Eigengene, Eigengenes, exceeds_chance, merge_modules, module_members
from skfrna.coexpression.linkage import average_linkage, join_trees
from skfrna.coexpression.overlap import overlap_in_place
from skfrna.coexpression.power import choose_power, scale_free_table
from skfrna.coexpression.settings import ModuleSettings, NetworkSettings, NetworkType, standard_power
from skfrna.coexpression.tiles import Workers
from skfrna.coexpression.tree_cut import cut_tree, number_by_size
from skfrna.runtime import require_memory
from skfrna.typing import FloatArray, IntArray

# Four for the matrix. The rows that average linkage works on add under one on real cohorts, three on noise.
_BYTES_PER_PAIR = 7


class Network(NamedTuple):
    """The network of one block of genes."""

    power: float
    scale_free: FloatArray
    overlap: FloatArray
    tree: FloatArray


class Branches(NamedTuple):
    """Each gene's module before merging, and what led there. `trees` holds each block's genes and tree."""

    power: float
    scale_free: FloatArray
    trees: list[tuple[IntArray, FloatArray]]
    labels: IntArray


class Modules(NamedTuple):
    """What `WGCNATransformer` keeps of a network, for all the genes of the cohort."""

    power: float
    scale_free: FloatArray
    scale_free_reached: bool
    linkage: FloatArray
    blocks: IntArray
    unmerged_labels: IntArray
    labels: IntArray


class Resources(NamedTuple):
    """How a network is built. With `max_bytes`, one that needs more is built in blocks.

    If `may_fall_back`, one that does not fit on the workers' device is built on the CPU.
    """

    workers: Workers
    cache: Memory
    max_bytes: float | None
    may_fall_back: bool


def discover_modules(
    eigengenes: Eigengenes, genes: IntArray, settings: NetworkSettings, cut: ModuleSettings, using: Resources
) -> Modules:
    """The modules among the columns `genes` of the cohort that `eigengenes` holds."""
    found = _modules(eigengenes, genes, settings, cut, using)
    standard = standard_power(settings.network)
    is_fallback = settings.power is None and not found.scale_free_reached
    # The higher fallback of a small cohort can flatten the tree until no branch stands out.
    if is_fallback and found.power != standard and not found.labels.any():
        return _modules(eigengenes, genes, settings._replace(power=standard), cut, using)
    return found


def build_network(values: FloatArray, settings: NetworkSettings, workers: Workers) -> Network:
    """The overlap and the tree of all the genes of `values`."""
    matrix = np.empty((values.shape[1],) * 2, np.float32)
    table = scale_free_table(values, settings.correlation, settings.network, settings.n_isolated, workers, keep=matrix)
    power = _power(settings, table, len(values))
    overlap_in_place(matrix, power, workers)
    return Network(power, table, matrix, average_linkage(matrix))


def _modules(
    eigengenes: Eigengenes, genes: IntArray, settings: NetworkSettings, cut: ModuleSettings, using: Resources
) -> Modules:
    values = eigengenes.values
    n_genes = values.shape[1]
    branches = _find_branches(values if len(genes) == n_genes else values[:, genes], settings, cut, using)
    blocks, unmerged = np.zeros((2, n_genes), np.int64)
    for number, (block, _) in enumerate(branches.trees, 1):
        blocks[genes[block]] = number
    unmerged[genes] = branches.labels
    if not unmerged.any():
        [whole] = eigengenes.of([genes])
        unmerged[genes] = _single_module(whole, settings.network, cut.min_size)

    merged = merge_modules(unmerged, eigengenes, cut.merge_threshold)
    is_real = [exceeds_chance(module, len(genes)) for module in eigengenes.of(module_members(merged))]
    real = number_by_size(merged * np.array([False, *is_real])[merged])
    return Modules(
        power=branches.power,
        scale_free=np.array(branches.scale_free),
        scale_free_reached=bool((branches.scale_free[:, 0] >= settings.scale_free_fit).any()),
        linkage=np.array(join_trees([(genes[block], tree) for block, tree in branches.trees], n_genes)),
        blocks=blocks,
        unmerged_labels=unmerged,
        labels=_without_weak_members(real, eigengenes, settings.network, cut) if cut.min_kme else real,
    )


def _without_weak_members(
    labels: IntArray, eigengenes: Eigengenes, network: NetworkType, cut: ModuleSettings
) -> IntArray:
    """Take genes of low membership out of their modules. That moves the eigengenes, so repeat until none is."""
    while True:
        kept, members = np.zeros_like(labels), module_members(labels)
        for genes, module in zip(members, eigengenes.of(members), strict=True):
            is_strong, own = _membership(module.loadings, network) >= cut.min_kme, eigengenes.values[:, genes]
            if np.isnan(own).any():
                # The loadings rest on imputed values, which follow the module more than the measured ones may.
                is_strong &= _membership(pearson(own, module.scores[:, None])[:, 0], network) >= cut.min_kme
            strong = genes[is_strong]
            if len(strong) >= min(cut.min_size, len(genes)):
                kept[strong] = labels[strong]
        if np.array_equal(kept, labels):
            return labels
        labels = number_by_size(kept)


def _membership(kme: FloatArray, network: NetworkType) -> FloatArray:
    """Each member's kME, as the network counts it."""
    return np.abs(kme) if network == "unsigned" else kme


def _find_branches(values: FloatArray, settings: NetworkSettings, cut: ModuleSettings, using: Resources) -> Branches:
    """Build the network, whole or in blocks, and cut each tree."""
    n_genes = values.shape[1]
    block_size = n_genes if using.max_bytes is None else int(min((using.max_bytes / _BYTES_PER_PAIR) ** 0.5, n_genes))
    require_memory(
        _BYTES_PER_PAIR * block_size**2 + 3 * values.nbytes,
        f"A network of {block_size} genes",
        "Keep fewer genes, for example with GeneFilter(n_top=...), use a larger machine, or set max_memory_gb to what "
        "is free: that splits the genes into blocks, which changes the modules.",
    )
    device = device_with_room(using.workers.device, block_size, may_fall_back=using.may_fall_back)
    workers = using.workers._replace(device=device)
    build = using.cache.cache(build_network, ignore=["workers"])
    if block_size == n_genes:
        whole = build(values, settings, workers)
        labels = cut_tree(whole.tree, whole.overlap, cut.min_size, cut.deep_split, cut.pam_stage, settings.n_isolated)
        return Branches(whole.power, whole.scale_free, [(np.arange(n_genes), whole.tree)], labels)

    plan = using.cache.cache(_plan_blocks, ignore=["workers"])
    table, blocks = plan(values, settings, block_size, workers)
    power = _power(settings, table, len(values))
    trees, labels = [], np.zeros(n_genes, np.int64)
    for genes in blocks:
        part = build(values[:, genes], settings._replace(power=power), workers)
        found = cut_tree(part.tree, part.overlap, cut.min_size, cut.deep_split, cut.pam_stage)
        labels[genes] = np.where(found > 0, found + labels.max(), 0)
        trees.append((genes, part.tree))
        del part  # before the next block's matrix is allocated
    return Branches(power, table, trees, number_by_size(labels))


def _single_module(whole: Eigengene, network: NetworkType, min_size: int) -> np.ndarray:
    """Which genes follow the eigengene of them all, provided that most do.

    Where one factor drives every gene, the tree has no branch that stands out from the rest.
    """
    follows = _membership(whole.loadings, network) > 2 / np.sqrt(len(whole.scores) - 1)  # two standard errors
    return follows & (follows.sum() >= max(min_size, 2 * len(follows) / 3))


def _plan_blocks(
    values: FloatArray, settings: NetworkSettings, block_size: int, workers: Workers
) -> tuple[FloatArray, list[IntArray]]:
    table = scale_free_table(values, settings.correlation, settings.network, settings.n_isolated, workers)
    return table, split_into_blocks(Profiles.of(values, settings.correlation), settings.network, block_size)


def _power(settings: NetworkSettings, table: FloatArray, n_samples: int) -> float:
    return settings.power or choose_power(table, settings.scale_free_fit, n_samples, settings.network)
