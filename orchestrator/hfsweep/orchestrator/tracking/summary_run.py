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

MAX_NOTE = 7500  # characters, of MLflow's 8,000
NAME, LINKED_TABLES = "Summary: table and figures", "summary.md"
COUNTS = "done", "running", "scoring", "waiting", "failed"
STATUSES = {"Finished": "FINISHED", "Stopped": "KILLED", "Failed": "FAILED"}
IN_PROGRESS = "progress"  # in place of the hash of a report
Links = Mapping[str, str]  # a cell's id -> the address of its best run


class SummaryRun:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._counts: dict[str, float] = {}  # as last logged
        self._left_over: list[str] = []

    @property
    def _run(self) -> Run:
        return self._experiment.pinned(tags.SUMMARY, NAME)

    def write_progress(
        self, status: Status, summary: Summary | None, links: Links, live: bool = True
    ) -> None:
        """The time shows a reader when a killed driver was last heard of."""
        run, state = self._run, "Running" if live else "Stopped"
        if run.content != IN_PROGRESS:  # the last report's files do not belong to this table
            self._left_over = self._experiment.remove_report(run, ())
        at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(status.time))
        self._describe(f"**{state}** at {at}: {status.line()}.\n\n", summary, links)
        self._log(IN_PROGRESS, status)
        self._experiment.set_status(run, "RUNNING" if live else "KILLED")

    def write_report(self, status: Status, report: Report, links: Links) -> None:
        run, summary = self._run, report.summary
        state = "Stopped" if status.has_work_left else "Finished" if status.done else "Failed"
        files = f"{self._experiment.page}/runs/{run.id}/artifacts"
        head = (
            f"**{state}**: {status.line()}.\n\n[All tables]({files}/{LINKED_TABLES}), where each "
            f"number leads to its best run, and [the report]({files}/report.html).\n\n"
        )
        if run.content != (content := digest([report.content, links, head])):
            whole = markdown(summary.tables, summary.notes, links)

            def save(folder: Path) -> None:
                report.save_to(folder)
                (folder / LINKED_TABLES).write_text(whole, "utf-8")

            self._left_over = self._experiment.remove_report(run, [*report.files, LINKED_TABLES])
            self._experiment.attach(run, save)
            self._describe(head, summary, links)
            self._log(content, status)
        self._experiment.set_status(run, STATUSES[state], run.started)

    def _describe(self, head: str, summary: Summary | None, links: Links) -> None:
        """With as many whole tables as fit."""
        if self._left_over:
            names = ", ".join(self._left_over)
            head += (
                f"These files are of an earlier report, and could not be removed: {names:.900}.\n\n"
            )
        tables = summary.sections[0].tables if summary and summary.sections else []
        notes = summary.notes if summary else []
        texts = (head + markdown(tables[:n], notes, links) for n in range(len(tables), 0, -1))
        text = next((each for each in texts if len(each) <= MAX_NOTE), head)
        self._experiment.describe(self._run, text)

    def _log(self, content: str, status: Status) -> None:
        """MLflow shows a metric's value at its highest step, so each change takes the next one."""
        run, counts = self._run, {f"trials/{name}": getattr(status, name) for name in COUNTS}
        if status.seconds_left is not None:
            counts["minutes_left"] = math.ceil(status.seconds_left / 60)
        else:  # a metric cannot be withdrawn, and 0 would say that all is done
            counts["minutes_left"] = math.nan if status.has_work_left else 0
        if (counts, content) != (self._counts, run.content):
            run.curves_until, now = run.curves_until + 1, time.time_ns() // 10**6
            metrics = [Metric(key, value, now, run.curves_until) for key, value in counts.items()]
            self._experiment.log(run, content, metrics, {}, {tags.CURVES: str(run.curves_until)})
            self._counts = counts
