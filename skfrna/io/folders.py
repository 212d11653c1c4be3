"""Find a tool's files in a folder, and name samples by their files."""

import re
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path, PurePosixPath

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.io.source import reading
from skfrna.typing import FilePath

_TOOL_FILES = {
    "salmon": r"(.*[._-])?quant\.sf",
    "kallisto": r"(.*[._-])?abundance\.tsv",
    "NanoString": r".*\.rcc",
    "the GDC": r".*star_gene_counts\.tsv",
    "the GDC's miRNA pipeline": r".*mirnas\.quantification\.txt",
    "STAR": r".*ReadsPerGene\.out\.tab",
    "RSEM": r".*\.genes\.results",
    "HTSeq": r".*htseq[._](counts?|out)(\.txt|\.tsv)?",
}
# A tool's file lies in the folder itself, in a sample's folder, or in the tool's folder within that.
_DEPTHS = ("*", "*/*", "*/*/*")
_TOOL_SUFFIX = re.compile(
    r"""(?ix) ([._-]? (ReadsPerGene\.out | Aligned(\.sortedByCoord)?\.out | (genes|isoforms)\.results | htseq(\.out)?
    | rna_seq\.augmented_star_gene_counts | (mirbase21\.)?mirnas\.quantification | gene_reads)
    | (^|[._-]) ((all_|gene_)?counts? | quant(\.genes)? | abundance)
    | \.(gz|txt|tsv|csv|tab|sf|gct|fpkm_tracking|rcc|xlsx|parquet|bam|sam|cram) )+ $"""
)


def path_list(paths: FilePath | Iterable[FilePath] | None) -> list[FilePath]:
    """None, one path or several, as a list."""
    return [] if paths is None else [paths] if isinstance(paths, str | PathLike) else list(paths)


def expression_files(paths: Iterable[FilePath], others: Iterable[FilePath] = ()) -> list[FilePath]:
    """`paths`, with each folder replaced by its expression files. `others`, such as the sheets, are none."""
    known = {Path(path).expanduser().resolve() for path in others}
    files: list[FilePath] = []
    for path in paths:
        folder = Path(path).expanduser()
        with reading(path):
            files += _folder_files(folder, known) if folder.is_dir() else [path]
    return files


def _folder_files(folder: Path, others: Collection[Path]) -> list[Path]:
    """The files of the one tool that wrote to `folder`, or else all the files that lie directly in it."""
    files = sorted(path for depth in _DEPTHS for path in folder.glob(depth) if path.is_file())
    visible = [path for path in files if not any(part.startswith(".") for part in path.relative_to(folder).parts)]
    files = [path for path in visible if path.resolve() not in others]
    by_tool = {
        tool: [path for path in files if re.fullmatch(rf"(?i){pattern}(\.gz)?", path.name)]
        for tool, pattern in _TOOL_FILES.items()
    }
    tools = [tool for tool, found in by_tool.items() if found]
    if len(tools) > 1:
        examples = first_few(by_tool[tool][0].relative_to(folder) for tool in tools)
        raise ValueError(f"the folder holds files of {' and '.join(tools)}, such as {examples}. Name those of one.")
    # featureCounts writes a summary beside each table.
    tables = [path for path in files if path.parent == folder and path.suffix != ".summary"]
    found = by_tool[tools[0]] if tools else tables
    if not found:
        raise ValueError(f"the folder holds no tables, and its folders no files of {', '.join(_TOOL_FILES)}.")
    # Within the samples' folders lie the tool's logs, which nobody expects to be read.
    unread = [path.name for path in files if path.parent == folder and path not in found]
    record("left out", "files", unread, "they are not the tool's files of counts", source=str(folder))
    return found


def sample_names(paths: Sequence[str], samples: Collection[str], recorded: Sequence[str] = ()) -> list[str]:
    """Name samples by their files, less the tools' suffixes, or by their folders where that tells them apart.

    Other names take over only if they keep every one that is among the known `samples`, and find more: those
    `recorded` in the files, or the part before an underscore, as in GEO's ``GSM123_T1.txt``.

    >>> sample_names(["star/T1.ReadsPerGene.out.tab"], ()), sample_names(["T1/quant.sf", "T2/quant.sf"], ())
    (['T1'], ['T1', 'T2'])
    """
    files = [PurePosixPath(path.replace("\\", "/")) for path in paths]
    stems = [_TOOL_SUFFIX.sub("", file.name) for file in files]
    folders = [[file.parts[-up] if len(file.parts) >= up else "" for file in files] for up in (2, 3)]
    prefixes = [[name.partition("_")[0] for name in names] for names in (stems, folders[0])]
    options = [stems, *folders, [file.name for file in files], list(paths), list(recorded), *prefixes]
    chosen, *others = [names for names in options if all(names) and len(set(names)) == len(paths)] or [list(paths)]
    for names in others:
        changes = [(old, new) for old, new in zip(chosen, names, strict=True) if old != new]
        if any(new in samples for _, new in changes) and not any(old in samples for old, _ in changes):
            chosen = names
    if changed := [(path, name) for path, name in zip(paths, chosen, strict=True) if path != name]:
        why = f"they come from the files, such as {changed[0][0]}"
        record("assumed", "sample names", [name for _, name in changed], why)
    return chosen
