"""The run that stands for the whole sweep: its counts, its table, and at the end its report."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

from mlflow.entities import Metric

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables.formats import markdown
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.tracking import tags
from hfsweep.orchestrator.tracking.experiment import Experiment, Run

MAX_NOTE = 6000  # characters, which leaves a user room in MLflow's 8,000
NAME, LINKED_TABLES = "Summary: table and figures", "summary.md"
COUNTS = "done", "running", "scoring", "waiting", "failed"
IN_PROGRESS = "progress"  # in place of the hash of a report
Links = Mapping[str, str]  # a cell's id -> the address of its best run


class SummaryRun:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._counts: dict[str, int] = {}  # as last logged

    @property
    def _run(self) -> Run:
        return self._experiment.pinned(tags.SUMMARY, NAME)

    def write_progress(
        self, status: Status, summary: Summary | None, links: Links, live: bool = True
    ) -> None:
        """The time shows a reader when a killed driver was last heard of."""
        at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(status.time))
        head = f"**{'Running' if live else 'Stopped'}** at {at}: {status.line()}.\n\n"
        self._experiment.describe(self._run, _notes(head, summary, links))
        self._log(IN_PROGRESS, status)
        self._experiment.set_status(self._run, "RUNNING" if live else "KILLED")

    def write_report(self, status: Status, report: Report, links: Links) -> None:
        run, summary = self._run, report.summary
        if run.content != (content := digest([report.content, links])):
            whole = markdown(summary.tables, summary.notes, links)

            def save(folder: Path) -> None:
                report.save_to(folder)
                (folder / LINKED_TABLES).write_text(whole, "utf-8")

            files = f"{self._experiment.page}/runs/{run.id}/artifacts"
            head = (
                f"{status.line()}.\n\n[All tables]({files}/{LINKED_TABLES}), where each number leads "
                f"to its best run, and [the report]({files}/report.html).\n\n"
            )
            self._experiment.attach(run, save)
            self._experiment.describe(run, _notes(head, summary, links))
            self._log(content, status)
        self._experiment.set_status(run, "FINISHED", run.started)

    def _log(self, content: str, status: Status) -> None:
        """MLflow shows a metric's value at its highest step, so each change takes the next one."""
        run, counts = self._run, {f"trials/{name}": getattr(status, name) for name in COUNTS}
        if status.seconds_left is not None or content != IN_PROGRESS:
            counts["minutes_left"] = math.ceil((status.seconds_left or 0) / 60)
        if (counts, content) != (self._counts, run.content):
            run.curves_until, now = run.curves_until + 1, time.time_ns() // 10**6
            metrics = [Metric(key, value, now, run.curves_until) for key, value in counts.items()]
            self._experiment.log(run, content, metrics, {}, {tags.CURVES: str(run.curves_until)})
            self._counts = counts


def _notes(head: str, summary: Summary | None, links: Links) -> list[str]:
    """With as many whole tables as fit; and with none, for when a user's text leaves no room."""
    tables = summary.sections[0].tables if summary and summary.sections else []
    for count in range(len(tables), 0, -1):
        assert summary
        if len(note := head + markdown(tables[:count], summary.notes, links)) <= MAX_NOTE:
            return [note, head]
    return [head]
