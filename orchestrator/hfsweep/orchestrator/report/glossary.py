"""The usual name of each score, and a plain sentence on each score and correlation."""

from collections.abc import Mapping

from hfsweep.datasets import Correlation
from hfsweep.orchestrator.spec.plan import MetricEntry, Plan

TITLES = {
    "dci_disentanglement": "DCI-D",
    "dci_completeness": "DCI-C",
    "dci_informativeness": "DCI-I",
    "mig": "MIG",
    "modularity": "Modularity",
    "explicitness": "Explicitness",
    "sap": "SAP",
    "beta_vae_score": "BetaVAE score",
    "factor_vae_score": "FactorVAE score",
    "irs": "IRS",
    "mcc": "MCC",
    "mcc_spearman": "Spearman MCC",
    "r2": "R²",
    "probing": "Sparse probing",
    "info_modularity": "InfoM",
    "info_explicitness": "InfoE",
    "info_explicitness_in_sample": "In-sample InfoE",
    "info_compactness": "InfoC",
    "hfs": "HFS distance",
    "hfs_standardized": "Standardised HFS distance",
    "udr": "UDR",
    "active_units": "Active units",
    "kl": "KL",
    "reconstruction_error": "Reconstruction error",
    "log_likelihood": "Log-likelihood",
    "elbo": "ELBO",
    "unfairness": "Unfairness",
    "variance_explained": "Variance explained",
    "sparsity_l0": "L0",
    "sparsity_dead": "Dead share",
}
SCORES = {
    "dci_disentanglement": "How far each latent matters for one factor only, by the importances of boosted trees",
    "dci_completeness": "How far each factor is held by one latent only, by the importances of boosted trees",
    "dci_informativeness": "How well boosted trees tell the factors on new rows, as an accuracy or a real factor's R²",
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
    "probing": "How well the best single latent detects each class of each factor, as 2 AUC - 1",
    "info_modularity": "How far each active latent informs about one factor only (InfoMEC)",
    "info_explicitness": "How much of each factor a linear classifier can read from all latents (InfoMEC)",
    "info_explicitness_in_sample": "Explicitness on the rows that it was fitted to, as InfoMEC's authors take it",
    "info_compactness": "How far one latent only informs about each factor (InfoMEC)",
    "downstream": "How often a classifier that saw this few labels tells a factor's class",
    "hfs": "The size of the holes in the joint support of pairs of latents",
    "hfs_standardized": "The size of the holes in the joint support of pairs of latents, each scaled to unit variance",
    "udr": "How alike the latents of different seeds are, which needs no labels",
    "active_units": "How many latents vary from row to row",
    "unfairness": "How far the prediction of a factor changes with the other factors",
    "variance_explained": "The share of the squared distance from the training mean that a reconstruction removes",
    "sparsity_l0": "How many latents fire in a row",
    "sparsity_dead": "The share of the latents that fire on no row",
    "kl": "How far the posterior lies from the prior, in nats",
    "reconstruction_error": "How far a decoded observation lies from the given one",
    "log_likelihood": "A lower bound on the log-probability of an observation, by importance sampling",
    "elbo": "The evidence lower bound on the log-probability of an observation",
}
FITS = {
    "training": "on the training distribution, and only tested on the scored one",
    "evaluated": "on the scored distribution, so their probes meet no shift",
}


def title_of(score: str) -> str:
    """As papers write it."""
    return TITLES.get(score, score)


def meaning_of(score: str) -> str:
    name = score.rpartition(".")[2]  # METRIC.NAME, where an earlier metric has taken the name
    return SCORES.get(name) or SCORES[name.partition("_")[0]]


def score_sentences(name: str, metric: MetricEntry) -> str:
    """What the score measures, and which way is better."""
    if ":" in metric.record["type"]:
        text = metric.summary.rstrip(".") or f"A score of the plug-in {metric.record['type']}"
    else:
        text = meaning_of(name)
    has_direction = metric.fractions or metric.lower_is_better
    better = (
        f" {'Lower' if metric.lower_is_better else 'Higher'} is better." if has_direction else ""
    )
    return f"{text}.{better}"


def score_entries(metrics: Mapping[str, MetricEntry]) -> list[tuple[str, str]]:
    return [
        (f"{TITLES[name]} ({name})" if name in TITLES else name, score_sentences(name, metric))
        for name, metric in metrics.items()
    ]


def correlation_sentences(plan: Plan, dataset: str | None = None) -> list[str]:
    """What each training correlation means, for one dataset or all. Empty if none is imposed."""
    columns = [column for column in plan.columns if dataset in (None, column.dataset)]
    scored_on = {label: each for c in columns for label, each in [*c.evaluations.items()][:1]}
    is_plain = all(each == Correlation() for each in scored_on.values())
    if is_plain and all(column.training == Correlation() for column in columns):
        return []
    places: dict[tuple[str, str], list[str]] = {}
    for column in columns:
        places.setdefault((column.correlation, _in_words(column.training)), []).append(
            column.dataset
        )
    everywhere = len({column.dataset for column in columns})
    sentences = []
    for (name, text), datasets in places.items():
        where = f" on {', '.join(datasets)}" if len(datasets) < everywhere else ""
        sentences.append(f"Under “{name}”{where}, training {text}.")
    return sentences + (
        ["All scores are computed with no correlation imposed."] if is_plain else []
    )


def fit_sentences(plan: Plan, dataset: str | None = None) -> list[str]:
    """On what the metrics were fitted, wherever they are scored on another distribution than training's."""
    if not any(metric.needs_test and metric.min_factors for metric in plan.metrics.values()):
        return []
    columns = [column for column in plan.columns if dataset in (None, column.dataset)]
    places: dict[str, dict[str, None]] = {"training": {}, "evaluated": {}, "": {}}
    for column in columns:
        for label in column.evaluations:
            others = {c.fit_on(label) for c in columns if label in c.evaluations}
            where = f" of {column.dataset}" if others >= {"training", "evaluated"} else ""
            places[column.fit_on(label)][f"“{label}”{where}"] = None
    sentences = []
    for fit_on, how in FITS.items():
        if labels := places[fit_on]:
            start = (
                f"For scores on {', '.join(labels)}, metrics"
                if all(map(places.get, FITS))
                else "Metrics"
            )
            sentences.append(f"{start} are fitted {how} (fit_on: {fit_on}).")
    if places["training"] and "dci" in plan.metrics:
        sentences.append("DCI-D and DCI-C come from the fitted rows alone.")
    return sentences


def _in_words(correlation: Correlation) -> str:
    text = "draws all rows equally often"
    if correlation.pairs:
        pairs = (" and " if len(correlation.pairs) < 3 else ", ").join(
            f"{a} {'inversely with' if inverted else 'with'} {b}"
            for a, b, inverted in correlation.pairs
        )
        floor = f", floor = {correlation.floor:g}" if correlation.floor else ""
        text = f"correlates {pairs} (sigma = {correlation.sigma:g}{floor})"
    return text + (
        ", except that it never sees the held-out combinations" if correlation.holdout else ""
    )
