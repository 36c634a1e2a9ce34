"""A scan, from a folder of genes to their corrected tests."""

import hashlib
import json
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from os import PathLike
from typing import Any, NamedTuple, Unpack

from jaxbeb._version import __version__
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.errors import InputError
from jaxbeb.io.alignment import read_sequences
from jaxbeb.io.name_map import NameMap
from jaxbeb.io.text import read_source
from jaxbeb.io.tree import MATCHED_BY_LIKENESS
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.config_copy import resolved_config
from jaxbeb.output.folder import OutputFolder, open_resumable_folder, save
from jaxbeb.output.storage import write_whole
from jaxbeb.selection.likelihood.memory import gpu_suits
from jaxbeb.selection.scan.checks import check_names, check_shared_files
from jaxbeb.selection.scan.false_discovery import with_q_values
from jaxbeb.selection.scan.gene_list import ListedGene, list_genes
from jaxbeb.selection.scan.gene_store import GeneStore
from jaxbeb.selection.scan.genes import Finished, GeneJob, failure
from jaxbeb.selection.scan.report import REPORT
from jaxbeb.selection.scan.results import GeneOutcome, ScanResults
from jaxbeb.selection.scan.settings import ScanOptions, ScanRequest
from jaxbeb.selection.scan.stored import kept_outcome
from jaxbeb.selection.scan.verdicts import gene_verdicts
from jaxbeb.selection.settings import FitRequest, GeneSettings, identity_of


class _Checked(NamedTuple):
    genes: list[ListedGene]
    template: FitRequest  # lacking only a gene's own files
    folder: OutputFolder | None
    store: GeneStore | None
    notices: list[Notice]


def scan(
    folder: str | PathLike[str], tree: str | PathLike[str] | None = None, **options: Unpack[ScanOptions]
) -> ScanResults:
    """Fit every gene of a folder or manifest. The options are those of `jaxbeb scan`, with underscores.

    Dask starts its workers by importing the script, so call this under `if __name__ == "__main__":`.
    """
    return run_scan(ScanRequest.checked({"folder": folder, "tree": tree, **options}))


def check_scan(request: ScanRequest) -> _Checked:
    """What would fail every gene is refused here."""
    if request.scheduler and (request.workers or request.dashboard):
        raise InputError("--workers and --dashboard set up a local cluster.", "Leave them out with --scheduler.")
    if request.dashboard and not find_spec("bokeh"):
        raise InputError("--dashboard needs the package bokeh.", "Install it with `pip install bokeh`.")
    if request.device == "gpu" and not request.scheduler:
        from jaxbeb.runtime.devices import chosen_gpus

        chosen_gpus("gpu", gpu_suits=True)
    shared = [path for path in (request.tree, request.site_map, request.name_map) if path]
    genes, notices = list_genes(request.folder, shared)
    settings = {name: getattr(request, name) for name in GeneSettings.model_fields}
    template = FitRequest.checked(
        {**settings, "alignment": request.folder, "tree": request.tree, "device": request.device}
    )
    check_shared_files(template)
    check_names(template, genes)
    if not request.tree and not any("tree" in gene.files for gene in genes):
        notices.append(
            Notice("no-tree", "No tree was given, so each gene used the one in its file, or else neighbour joining.")
        )
    store = GeneStore(request.out, identity_of(template)) if request.out else None
    folder, _ = open_resumable_folder(request, "scan", [request.folder, *shared], store)
    return _Checked(genes, template, folder, store, notices)


def run_scan(request: ScanRequest, progress: Progress = silent) -> ScanResults:
    genes, template, folder, store, notices = check_scan(request)
    shared = cache(read_source)
    name_map = NameMap(read_source(request.name_map)) if request.name_map else None

    def job_of(gene: ListedGene) -> GeneJob:
        own = template.model_copy(update=gene.files)
        paths = own.alignment, own.tree, own.site_map
        sources = {path: (read_source if path in gene.files.values() else shared)(path) for path in paths if path}
        hashes = [path and sources[path].sha256 for path in paths]
        if name_map:
            rows = sources[name_map.source.path] = name_map.only(read_sequences(sources[own.alignment]).names)
            hashes.append(rows.text)
        key = hashlib.sha256(json.dumps([hashes, stamp]).encode()).hexdigest()
        return GeneJob(gene.name, key, own, sources, bool(request.tree) and "tree" not in gene.files)

    stamp = store.begin() if store else ""
    outcomes: dict[str, GeneOutcome] = {}

    def record(outcome: GeneOutcome, text: str | None) -> None:
        if store:
            store.save(outcome, text)
        outcomes[outcome.gene] = outcome

    sizes, keys = {}, {}
    for gene in genes:
        if job := _readable(job_of, gene, record):
            keys[gene.name] = job.key
            if store and (stored := kept_outcome(store, job)):
                outcomes[gene.name] = stored
            else:
                sizes[gene.name] = len(job.sources[job.request.alignment].text)
    if kept := sum(outcome.status == "ok" for outcome in outcomes.values()):
        notices.append(
            Notice(
                "resumed",
                f"Genes kept from an earlier run: {kept:,}. To fit them again, delete the folder by-gene.",
                "routine",
            )
        )
    elif store and not request.overwrite:
        store.require_same_scan(keys)
    if folder and not request.json_only:
        write_whole(folder.path, [(folder.config_name, resolved_config("scan", request.recorded()))])
    if sizes:
        for path in folder.held() if folder else ():  # they would pass for this scan's if it were stopped
            path.unlink()
        # Largest first: like sizes share compiled programs and batches, and no long gene is left for the end.
        waiting = sorted((gene for gene in genes if gene.name in sizes), key=lambda gene: -sizes[gene.name])
        jobs = filter(None, (_readable(job_of, gene, record) for gene in waiting))
        for outcome, text in _fit_all(request, jobs, sizes, progress):
            record(outcome, text)
    corrected, families = with_q_values([outcomes[gene.name] for gene in genes], request.family)
    results = ScanResults(
        schema=1,
        analysis="scan",
        versions=_versions(corrected),
        settings=request.recorded(),
        families=families,
        genes=corrected,
        notices=(*notices, *_notices_of(corrected)),
        verdicts=gene_verdicts(corrected),
    )
    save(results, folder, request.json_only)
    if all(gene.status == "failed" for gene in corrected):
        raise InputError("No gene could be fitted.", f"The first failed thus: {corrected[0].reason}")
    return results


def _versions(genes: Sequence[GeneOutcome]) -> dict[str, str]:
    """Those of the releases that fitted the genes, which need not include the one that gathered them."""
    releases = sorted({gene.version for gene in genes if gene.version}) or [__version__]
    return {"jaxbeb": " and ".join(releases), "python": platform.python_version()}


def _notices_of(genes: Sequence[GeneOutcome]) -> list[Notice]:
    notices = [
        Notice(
            "other-release",
            f"Genes that jaxbeb {version} fitted, where this is {__version__}: {count:,}. genes.tsv has each one's "
            "version.",
        )
        for version, count in Counter(gene.version for gene in genes).items()
        if version not in (None, __version__)
    ]
    if matched := sum(gene.names_were_matched for gene in genes):
        notices.append(
            Notice(
                "matched-names",
                f"{MATCHED_BY_LIKENESS}, in {matched:,} of the genes. Each gene's own report lists the pairs.",
            )
        )
    return notices


def _readable(job_of: Callable[[ListedGene], GeneJob], gene: ListedGene, record: Callable[..., Any]) -> GeneJob | None:
    try:
        return job_of(gene)
    except InputError as error:
        record(*failure(gene.name, "", str(error)))
        return None


def _fit_all(
    request: ScanRequest, jobs: Iterator[GeneJob], sizes: dict[str, int], progress: Progress
) -> Iterator[Finished]:
    from jaxbeb.selection.scan.cluster import connected, run_genes

    done, total = 0, sum(sizes.values())  # a gene's time goes roughly with its size
    # Workers elsewhere use the GPUs that they were given. A codon takes three characters of a file.
    suits = request.scheduler or request.batched or gpu_suits(total // (3 * len(sizes)), repeated=True)
    if request.device == "auto" and not suits:
        request = request.model_copy(update={"device": "cpu"})
    with connected(request, len(sizes)) as client:
        finishing = run_genes(client, jobs, len(sizes), request, lambda stage: progress(stage, 0.0))
        for count, finished in enumerate(finishing, start=1):
            yield finished
            done += sizes[finished[0].gene]
            progress(f"{count:,} of {len(sizes):,} genes", done / total)


SCAN = Analysis(ScanRequest, check_scan, run_scan, REPORT, resumes=True)
