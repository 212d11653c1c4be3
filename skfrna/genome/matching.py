"""The one way in which two lists of genes are matched."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from skfrna.decisions import record
from skfrna.genome.names import ENTREZ_PREFIX, Meaning, as_text, meaning, without_version
from skfrna.typing import IntArray

# From the strongest evidence to the weakest: symbols and ids, then aliases of one gene, then aliases of several.
_ROUNDS: list[Callable[[Meaning], bool]] = [
    lambda name: not name.is_alias,
    lambda name: len(name.genes) == 1,
    lambda name: True,
]


def match_genes(
    wanted: Iterable[object],
    given: Iterable[object],
    *,
    of: str = "",
    exact: bool = False,
    any_case: bool = False,
    reuse: bool = False,
) -> IntArray:
    """Find each of the `wanted` genes among the `given` ones, under whichever name either list has it.

    An exact name wins. An Ensembl id, of any version, names its gene. A current symbol is never an alias. Any other
    alias matches if exactly one of its genes is in the other list and still unmatched. Numbers are Entrez ids only
    after :func:`as_entrez_ids`. No table is read if all names match exactly. Two names that each stand for several
    genes never match.

    Parameters
    ----------
    wanted, given : lists of gene names
        Of a name that `given` repeats, the first stands.
    of : str, optional
        What wants the genes, such as ``"the model"``. With it, matches and misses go on the record of decisions.
    exact : bool, default=False
        Whether to match identical names only.
    any_case : bool, default=False
        Whether any names that differ only in letter case match, as the mouse's ``Esr1`` and the human ``ESR1`` do.
    reuse : bool, default=False
        Whether several wanted names of one gene all find it, as those of different gene sets should.

    Returns
    -------
    ndarray of int
        For each wanted gene its position in `given`, or -1.

    Examples
    --------
    >>> match_genes(["NUF2", "TP53", "ESR1"], ["ENSG00000141510.18", "ACTB", "CDCA1"]).tolist()
    [2, 0, -1]
    """
    sought, offered = as_text(wanted), as_text(given)
    first = dict(zip(reversed(offered), reversed(range(len(offered))), strict=True))
    pairs = {name: name for name in sought if name in first}
    if exact:
        # Whoever wants bare numbers exactly knows what they are.
        pairs |= {name: ENTREZ_PREFIX + name for name in sought if name not in first and ENTREZ_PREFIX + name in first}
    elif len(pairs) < len(set(sought)):
        _add_other_names(pairs, list(dict.fromkeys(sought)), list(dict.fromkeys(offered)), any_case, reuse)
    if of:
        renamed = [f"{pairs[name]} as {name}" for name in sought if pairs.get(name, name) != name]
        record("renamed", "genes", renamed, f"these are their names in {of}")
        missing = [name for name in sought if name not in pairs]
        record("left out", "genes", missing, f"they are in {of}, but were not found")
    return np.array([first[pairs[name]] if name in pairs else -1 for name in sought], dtype=np.intp)


def _add_other_names(pairs: dict[str, str], wanted: list[str], given: list[str], any_case: bool, reuse: bool) -> None:
    """Add to `pairs`, from wanted name to given name, those that are spelled differently."""

    def unmatched(share: bool) -> tuple[list[str], list[str]]:
        taken = set() if share else set(pairs.values())
        return [name for name in wanted if name not in pairs], [name for name in given if name not in taken]

    def spelling(name: str) -> str:
        return without_version(name.upper() if any_case else name)

    left, right = unmatched(reuse)
    first = {spelling(name): name for name in reversed(right)}
    for name in left:
        if spelling(name) in first:
            pairs[name] = first[spelling(name)] if reuse else first.pop(spelling(name))

    left, right = unmatched(reuse)
    if not left or not right:
        return
    sought = {gene for name in left for gene in meaning(name).genes}
    given = [name for name in right if not sought.isdisjoint(meaning(name).genes)]
    for admits in _ROUNDS:
        # An alias of several genes is settled by which of them is still unmatched, so it never shares.
        share = reuse and admits is not _ROUNDS[-1]
        sides = [{name: meaning(name).genes for name in side if admits(meaning(name))} for side in unmatched(share)]
        pairs |= _sole_partners(sides[0], sides[1], share)


def _sole_partners(
    wanted: Mapping[str, Sequence[int]], given: Mapping[str, Sequence[int]], share: bool
) -> dict[str, str]:
    """Pair the names that have a gene in common with each other and with no third; with `share`, no third given."""
    named_by = defaultdict(list)
    for name, genes in given.items():
        for gene in genes:
            named_by[gene].append(name)
    partners = {name: {other for gene in genes for other in named_by.get(gene, ())} for name, genes in wanted.items()}
    claims = Counter(other for others in partners.values() for other in others)
    sole = {name: others.pop() for name, others in partners.items() if len(others) == 1}
    # Two aliases that each stand for several genes, as P5 and P6 do, have one in common by chance.
    sole = {name: other for name, other in sole.items() if min(len(wanted[name]), len(given[other])) == 1}
    return {name: other for name, other in sole.items() if share or claims[other] == 1}
