"""One plain sentence on each score, rule and correlation that a report uses."""

from hfsweep.datasets import Correlation
from hfsweep.orchestrator.report.selection import RULES
from hfsweep.orchestrator.report.summary import Summary

SCORES = {
    "dci_disentanglement": "How far each latent matters for one factor only, by the importances of boosted trees",
    "dci_completeness": "How far each factor is held by one latent only, by the importances of boosted trees",
    "dci_informativeness": "How often boosted trees tell a factor's class from the codes, on rows they have not seen",
    "mig": "How much more the best latent tells about each factor than the second best",
    "modularity": "How far each latent shares information with one factor only",
    "explicitness": "How well a linear classifier ranks each factor's classes from the codes",
    "sap": "How much better the best single latent predicts each factor than the second best",
    "beta_vae_score": "How often a linear classifier tells which factor two batches have in common",
    "factor_vae_score": "How often the latent that varies least tells which factor a batch holds fixed",
    "irs": "How little a factor's latent moves when the other factors change",
    "mcc": "The mean correlation of each factor with a latent of its own",
    "mcc_spearman": "The mean rank correlation of each factor with a latent of its own",
    "r2": "The share of each factor's variance that a linear map of all latents explains",
    "info_modularity": "How far each active latent informs about one factor only (InfoMEC)",
    "info_explicitness": "How much of each factor a linear classifier can read from all latents (InfoMEC)",
    "info_explicitness_in_sample": "Explicitness on the rows that it was fitted to, as InfoMEC's authors take it",
    "info_compactness": "How far one latent only informs about each factor (InfoMEC)",
    "downstream": "How often a classifier that saw this few labels tells a factor's class",
    "hfs": "The size of the holes in the joint support of pairs of latents",
    "hfs_standardized": "The size of the holes in the joint support of pairs of latents, each scaled to unit variance",
    "udr": "How alike the latents of different seeds are, which needs no labels",
    "active_units": "How many latents vary from row to row",
    "kl": "How far the posterior lies from the prior, in nats",
    "reconstruction_error": "How far a decoded observation lies from the given one",
    "log_likelihood": "A lower bound on the log-probability of an observation, by importance sampling",
    "elbo": "The evidence lower bound on the log-probability of an observation",
}


def meaning_of(score: str) -> str:
    name = score.rpartition(".")[2]  # METRIC.NAME, where an earlier metric has taken the name
    return SCORES.get(name) or SCORES[name.partition("_")[0]]


def glossary(summary: Summary) -> list[tuple[str, str]]:
    manifest, cells, entries = summary.manifest, summary.cells, []
    for name, metric in summary.results.metrics.items():
        if ":" in metric.record["type"]:
            text = metric.summary.rstrip(".") or f"A score of the plug-in {metric.record['type']}"
        else:
            text = meaning_of(name)
        has_direction = metric.fractions or metric.lower_is_better
        better = f"; {'lower' if metric.lower_is_better else 'higher'} is better" * has_direction
        entries.append((name, f"{text}{better}."))
    for rule in dict.fromkeys([cells.rule, *manifest.report.rules]):
        entries.append(
            (
                f"selection {rule}",
                f"A cell shows {RULES[rule].text.format(statistic=cells.statistic)}.",
            )
        )
    columns: dict[tuple[str, str], list[str]] = {}
    for column in manifest.columns:
        shown, scored_on = next(iter(column.evaluations.items()))
        on = "all rows alike" if scored_on == Correlation() else shown
        text = f"Training draws {_in_words(column.training)}; the table scores on {on}."
        columns.setdefault((column.correlation, text), []).append(column.dataset)
    for (name, text), datasets in columns.items():
        where = f" ({'; '.join(datasets)})" * (len(datasets) < len(manifest.datasets))
        entries.append((f"{name}{where}", text))
    return entries


def _in_words(correlation: Correlation) -> str:
    text = "all rows alike"
    if correlation.pairs:
        pairs = ", ".join(
            f"{a} {'against' if inverted else 'with'} {b}" for a, b, inverted in correlation.pairs
        )
        floor = f", and a floor of {correlation.floor:g} keeps every combination" * bool(
            correlation.floor
        )
        text = (
            f"rows that tie {pairs} (sigma {correlation.sigma:g}, where smaller is tighter{floor})"
        )
    return text + ", and never the held-out combinations" * bool(correlation.holdout)
