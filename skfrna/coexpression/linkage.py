"""Average linkage on a square matrix of similarities, which it only reads.

The nearest-neighbour chain needs a cluster's summed similarity to every other. A row of such sums exists only
for the few clusters in play, and catches up with the merges that it missed when it is next read. No column of
the large matrix is ever walked, and the tree cut finds that matrix intact. scipy's linkage would take a copy in
float64: gigabytes for a whole transcriptome.
"""

import numpy as np

from skfrna.runtime.kernels import compiled

# Between calls, Python can answer Ctrl-C.
_MERGES_PER_CALL = 2000
# The rows of sums that are added when they run out: a few hundredths of the matrix.
_MORE_ROWS = 256
# Clusters that are ruled out together, by a loop that the compiler vectorises.
_SCANNED = 128


def average_linkage(similarity: np.ndarray) -> np.ndarray:
    """The tree of 1 − `similarity` (symmetric, float32), in scipy's form."""
    n = len(similarity)
    pairs, heights = np.empty((n - 1, 2), np.uint32), np.empty(n - 1)
    size, chain = np.ones(n), np.empty(n, np.int64)
    slot, merges_seen = np.full(n, -1), np.zeros(n, np.int64)
    sums, taken = np.empty((0, n)), np.zeros(0, bool)
    done = depth = 0
    while done < n - 1:
        if taken.all():
            # In place: a copy would double the peak.
            sums.resize((min(len(sums) + _MORE_ROWS, n + 1), n), refcheck=False)
            taken = np.pad(taken, (0, len(sums) - len(taken)))
        done, depth = _follow_chain(
            similarity, sums, taken, slot, merges_seen, size, chain, pairs, heights, done, depth
        )
    return _number_clusters(pairs, heights)


def join_trees(trees: list[tuple[np.ndarray, np.ndarray]], n_genes: int) -> np.ndarray:
    """One tree from several (genes, tree) that do not overlap. They, and genes in none, meet at height 1."""
    if len(trees) == 1 and len(trees[0][0]) == n_genes:
        return trees[0][1]
    pairs, loose = [], np.ones(n_genes, bool)
    for genes, tree in trees:
        leaf = genes.tolist()
        for left, right in tree[:, :2].astype(int).tolist():
            pairs.append((leaf[left], leaf[right]))
            leaf.append(leaf[left])
        loose[genes[1:]] = False
    first, *others = np.flatnonzero(loose)
    pairs += [(first, other) for other in others]
    return _number_clusters(np.array(pairs), np.concatenate([*(tree[:, 2] for _, tree in trees), np.ones(len(others))]))


def _number_clusters(pairs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Scipy's form of merges that name each side by one of its leaves."""
    n, order = len(pairs) + 1, np.argsort(heights, kind="stable")
    parent, size, rows = list(range(2 * n - 1)), [1] * n, []

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for (one, other), height in zip(pairs[order].tolist(), heights[order].clip(0, 1).tolist(), strict=True):
        left, right = sorted((root(one), root(other)))
        parent[left] = parent[right] = len(size)
        size.append(size[left] + size[right])
        rows.append((left, right, height, size[-1]))
    return np.array(rows, float).reshape(-1, 4)


@compiled(error_model="numpy")
def _follow_chain(
    similarity: np.ndarray,
    sums: np.ndarray,
    taken: np.ndarray,
    slot: np.ndarray,
    merges_seen: np.ndarray,
    size: np.ndarray,
    chain: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
    done: int,
    depth: int,
) -> tuple[int, int]:
    """Merge until the rows of `sums` run out, or for a moment; return the merges done and the chain's depth."""
    n = len(similarity)
    stop = min(done + _MERGES_PER_CALL, n - 1)
    while done < stop:
        if depth == 0:
            chain[0], depth = np.argmax(size > 0), 1
        tip = chain[depth - 1]
        if slot[tip] < 0:
            free = 0
            while free < len(taken) and taken[free]:
                free += 1
            if free == len(taken):
                break
            slot[tip], taken[free] = free, True
            for j in range(n):
                sums[free, j] = similarity[tip, j]
        row = sums[slot[tip]]
        _catch_up(row, pairs[merges_seen[tip] : done])
        merges_seen[tip] = done

        row[tip] = -np.inf
        nearest = _nearest(row, size, chain[depth - 2] if depth > 1 else tip)
        # Rounding may break a tie in favour of an earlier link than the last; that too ends the chain.
        in_chain = False
        for link in chain[:depth]:
            in_chain |= link == nearest
        if not in_chain:
            chain[depth] = nearest
            depth += 1
            continue

        kept = chain[depth - 2]
        kept_row = sums[slot[kept]]
        _catch_up(kept_row, pairs[merges_seen[kept] : done])
        pairs[done, 0], pairs[done, 1] = kept, tip
        heights[done] = 1 - row[kept] / (size[kept] * size[tip])
        for j in range(n):
            kept_row[j] += row[j]
        size[kept], size[tip] = size[kept] + size[tip], 0
        taken[slot[tip]] = False
        done += 1
        merges_seen[kept] = done
        depth -= 2
    return done, depth


@compiled()
def _catch_up(row: np.ndarray, pairs: np.ndarray) -> None:
    for merge in range(len(pairs)):
        row[pairs[merge, 0]] += row[pairs[merge, 1]]
        row[pairs[merge, 1]] = -np.inf


@compiled(error_model="numpy")
def _nearest(sums: np.ndarray, size: np.ndarray, nearest: int) -> int:
    """The cluster with the highest mean similarity; `nearest` wins a tie."""
    best = sums[nearest] / size[nearest]
    for start in range(0, len(sums), _SCANNED):
        some, sizes, has_better = sums[start : start + _SCANNED], size[start : start + _SCANNED], False
        for j in range(len(some)):
            has_better |= some[j] > best * sizes[j]
        for j in range(len(some) if has_better else 0):
            if some[j] > best * sizes[j]:
                nearest, best = start + j, some[j] / sizes[j]
    return nearest
