"""A scan, from a folder of genes to their corrected tests."""

import hashlib
import json
import platform
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from os import PathLike
from typing import NamedTuple, Unpack

from jaxbeb._version import __version__
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.errors import InputError
from jaxbeb.io.alignment import read_sequences
from jaxbeb.io.name_map import NameMap
from jaxbeb.io.text import Source, read_source
from jaxbeb.io.tree import MATCHED_BY_LIKENESS
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.checkpoints import defaults_of
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runner.mapping import WORKER_ENDED, Runner, SmallItems, check_placement
from jaxbeb.runtime.memory import GIB
from jaxbeb.selection.likelihood.memory import gpu_suits
from jaxbeb.selection.scan.checks import check_names, check_shared_files
from jaxbeb.selection.scan.gene_list import ListedGene, list_genes
from jaxbeb.selection.scan.gene_store import GeneStore
from jaxbeb.selection.scan.genes import BATCH, Finished, GeneJob, failure, fit_genes
from jaxbeb.selection.scan.report import REPORT
from jaxbeb.selection.scan.results import GeneOutcome, ScanResults
from jaxbeb.selection.scan.settings import ScanOptions, ScanRequest
from jaxbeb.selection.scan.stored import kept_outcome
from jaxbeb.selection.scan.verdicts import gene_verdicts, with_q_values
from jaxbeb.selection.settings import FitRequest, GeneSettings, identity_of

_WORKER_BYTES = GIB  # unless --workers asks for more workers than that allows
_REMEDIES = {"misaligned": "masked.fasta", "recombinant": "span_trees.nex"}


class _Checked(NamedTuple):
    genes: list[ListedGene]
    template: FitRequest  # lacking only a gene's own files
    folder: OutputFolder
    store: GeneStore | None
    notices: list[Notice]


def scan(
    folder: str | PathLike[str], tree: str | PathLike[str] | None = None, **options: Unpack[ScanOptions]
) -> ScanResults:
    """Fit every gene of a folder or manifest. The options are those of `jaxbeb scan`, with underscores."""
    return run_scan(ScanRequest.checked({"folder": folder, "tree": tree, **options}))


def check_scan(request: ScanRequest) -> _Checked:
    """Refuse what would fail every gene."""
    check_placement(request)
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
    defaults = defaults_of(template)
    defaults["own_models"] = []
    store = GeneStore(request.out, identity_of(template), defaults) if request.out else None
    inputs = [request.folder, *shared, *(path for gene in genes for path in gene.files.values())]
    return _Checked(genes, template, OutputFolder(request, "scan", inputs, store), store, notices)


def run_scan(request: ScanRequest, progress: Progress = silent) -> ScanResults:
    genes, template, folder, store, notices = check_scan(request)
    with folder:
        outcomes, n_kept = _outcomes(request, genes, template, store, progress)
        if n_kept:
            text = f"Genes kept from an earlier run: {n_kept:,}. To fit them again, delete the folder by-gene."
            notices.append(Notice("resumed", text, "routine"))
        results = _results(request, [outcomes[gene.name] for gene in genes], notices)
        folder.save(results)
    if all(gene.status == "failed" for gene in results.genes):
        raise InputError("No gene could be fitted.", f"The first failed thus: {results.genes[0].reason}")
    return results


class _GeneReader:
    """Reads a gene's files into a job: once for its key, and again when its turn comes, so that few are in memory."""

    def __init__(self, template: FitRequest, stamp: str) -> None:
        self._template = template
        self._stamp = stamp
        self._read_shared = cache(read_source)
        self._name_map = NameMap(read_source(template.name_map)) if template.name_map else None
        self._renamings: dict[str, Source] = {}  # by the alignment's digest, so that each is parsed only once here

    def job(self, gene: ListedGene) -> GeneJob:
        request = self._template.model_copy(update=gene.files)
        paths = request.alignment, request.tree, request.site_map
        sources = {
            path: read_source(path) if path in gene.files.values() else self._read_shared(path)
            for path in paths
            if path
        }
        hashes = [sources[path].sha256 if path else None for path in paths]
        if self._name_map:
            alignment = sources[request.alignment]
            if alignment.sha256 not in self._renamings:
                self._renamings[alignment.sha256] = self._name_map.only(read_sequences(alignment).names)
            rows = self._renamings[alignment.sha256]
            sources[rows.path] = rows
            hashes.append(rows.text)
        key = hashlib.sha256(json.dumps([hashes, self._stamp]).encode()).hexdigest()
        shares_tree = bool(self._template.tree) and "tree" not in gene.files
        return GeneJob(gene.name, key, request, sources, shares_tree)


def _outcomes(
    request: ScanRequest, genes: Sequence[ListedGene], template: FitRequest, store: GeneStore | None, progress: Progress
) -> tuple[dict[str, GeneOutcome], int]:
    """Each gene's outcome, from the store or else fitted now; and how many came from the store."""
    reader = _GeneReader(template, store.stamp() if store else "")
    outcomes: dict[str, GeneOutcome] = {}

    def readable(listed: Iterable[ListedGene]) -> Iterator[GeneJob]:
        for gene in listed:
            try:
                yield reader.job(gene)
            except InputError as error:
                outcomes[gene.name], _ = failure(gene.name, "", str(error))

    keys = {}
    sizes = {}  # of the files of the genes that must be fitted
    for job in readable(genes):
        keys[job.name] = job.key
        if store and (stored := kept_outcome(store, job)):
            outcomes[job.name] = stored
        else:
            sizes[job.name] = len(job.sources[job.request.alignment].text)
    n_kept = len(keys) - len(sizes)
    if store and n_kept:
        store.begin()
    elif store and not request.overwrite:
        store.require_same_scan(keys)
    if sizes:
        # Largest first: like sizes share compiled programs and batches, and no long gene is left for the end.
        waiting = sorted((gene for gene in genes if gene.name in sizes), key=lambda gene: -sizes[gene.name])
        total = sum(sizes.values())  # a gene's time goes roughly with its size
        done = 0
        with _runner(request, total // len(sizes), progress) as runner:
            finishing = _fit_all(runner, readable(waiting), len(waiting), request.batched)
            for count, (outcome, text) in enumerate(finishing, start=1):
                if store:
                    store.save(outcome, text)
                outcomes[outcome.gene] = outcome
                done += sizes[outcome.gene]
                progress(f"{count:,} of {len(sizes):,} genes", done / total)
    return outcomes, n_kept


def _runner(request: ScanRequest, mean_size: int, progress: Progress) -> Runner:
    # Workers elsewhere use the GPUs that they were given. A codon takes three characters of a file.
    suits = bool(request.scheduler or request.batched) or gpu_suits(mean_size // 3, repeated=True)
    return Runner(request, suits, progress, SmallItems(_WORKER_BYTES, fewest=0))


def _fit_all(runner: Runner, jobs: Iterator[GeneJob], n_genes: int, batched: bool | None) -> Iterator[Finished]:
    """Fit the genes, and yield them as they finish."""
    runner.start(n_genes)
    if runner.on_gpu if batched is None else batched:
        size = min(BATCH, n_genes)
        batches = iter(partial(_take, jobs, size), [])
        singly: list[GeneJob] = []  # the genes of a batch that killed its worker, to find the one at fault
        for batch, finished in runner.map(partial(fit_genes, size), batches, n_genes // size, lambda batch: []):
            yield from finished
            if not finished:
                singly += batch
        jobs = iter(singly)
        n_genes = len(singly)
    for _, finished in runner.map(partial(fit_genes, 0), ([job] for job in jobs), n_genes, _killed_its_worker):
        yield from finished


def _take(jobs: Iterator[GeneJob], count: int) -> list[GeneJob]:
    return list(islice(jobs, count))


def _killed_its_worker(jobs: list[GeneJob]) -> list[Finished]:
    return [failure(job.name, job.key, WORKER_ENDED) for job in jobs]


def _results(request: ScanRequest, outcomes: list[GeneOutcome], notices: list[Notice]) -> ScanResults:
    corrected, families = with_q_values(outcomes, request.family)
    return ScanResults(
        schema=1,
        analysis="scan",
        versions=_versions(corrected),
        settings=request.recorded(),
        families=families,
        genes=corrected,
        notices=(*notices, *_notices_of(corrected)),
        verdicts=gene_verdicts(corrected),
    )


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
    for flaw, count in Counter(flaw for gene in genes for flaw in gene.flaws).items():
        text = (
            f"Of the genes that were checked, these look {flaw}: {count:,}. The warnings in genes.tsv say where, and "
            f"`jaxbeb fit` on such a gene writes its {_REMEDIES[flaw]}."
        )
        notices.append(Notice(flaw, text, "warning"))
    if matched := sum(gene.names_were_matched for gene in genes):
        notices.append(
            Notice(
                "matched-names",
                f"{MATCHED_BY_LIKENESS}, in {matched:,} of the genes. Each gene's own report lists the pairs.",
            )
        )
    return notices


SCAN = Analysis(ScanRequest, check_scan, run_scan, REPORT, resumes=lambda request: True)
