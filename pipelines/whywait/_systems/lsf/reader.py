"""Telling LSF's files apart, and putting them together."""

from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.batch.edges import trim_end, trim_start
from whywait._systems.common.batch.files import sort_files
from whywait._systems.common.batch.history import add_history
from whywait._systems.common.batch.nodes import add_nodes
from whywait._systems.common.batch.runs import as_runs, with_listing
from whywait._systems.common.batch.site import add_site
from whywait._systems.common.draft import Draft
from whywait._systems.common.translation import Translation
from whywait._systems.lsf import accounting, queue
from whywait._systems.lsf.hosts import hosts

KINDS = {
    "accounting": rf"^[ \t]*{accounting.RECORD}",
    "bjobs": r'"COMMAND"\s*:\s*"bjobs"',
    "bhosts": r"^HOST_NAME +STATUS +JL/U +MAX ",
    "lshosts": r"^HOST_NAME +type +model +cpuf +ncpus ",
    "gpus": r"^HOST_NAME +gpu_id +gpu_model ",
}
OF_JOBS = ("accounting", "bjobs")
NOT_READ = "A job's memory, its choice of hosts and GPU models, and the limits of lsb.resources are not read."


def read(source: Source, options: ReadOptions) -> Draft:
    files, draft = sort_files(source, KINDS, OF_JOBS, "lsb.acct"), Draft()
    runs = as_runs(rows for file in files["accounting"] for rows in accounting.records(file, draft))
    since, latest, has_queue = runs["end"].min(), runs["end"].max(), False
    for file in files["bjobs"][-1:]:
        runs, has_queue = with_listing(runs, queue.listed(file, latest, options, draft), draft)  # type: ignore[arg-type]
    add_history(runs, draft, source.path)
    del runs
    trim_start(draft, since)  # type: ignore[arg-type]
    if not has_queue:
        trim_end(draft, "To keep it whole, add the output of `bjobs -u all -json`, as the manual shows.")
    add_nodes(hosts(files, draft), draft)
    draft.assume("requests", NOT_READ)
    add_site(Translation("lsf", "lsf", "LSF"), draft)
    return draft
