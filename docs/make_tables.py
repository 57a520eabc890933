"""Rewrites the tables and figures of results from benchmarks/results: `make tables`.

A page asks for a table with the line `<!-- table: NAME -->` above it, where NAME is a key of TABLES.
"""

import re
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from hfsweep.orchestrator.report.statistics.samples import Sample, among_the_best, compare
from hfsweep.orchestrator.tuning.rules import Rule

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- table: ([\w-]+) -->\n\n)(?:\|.*\n)+")
SETS = {
    "hydraulic": "Hydraulic rig",
    "rna": "RNA mixtures",
    "mice": "Mice",
    "digits": "Written digits",
    "spoken-digits": "Spoken digits",
}


@cache
def results(sweep):
    return pd.read_csv(ROOT / f"benchmarks/results/{sweep}.csv")


def column(sweep, **wanted):
    """Each method's seeds, in the form that the report takes its intervals from."""
    rows, samples = results(sweep), {}
    for name, value in wanted.items():
        rows = rows[rows[name] == value]
    for method, own in rows.groupby("method", sort=False):
        values, fold = own["value"].to_numpy()[None], own["fold"].to_numpy()
        folds = None if np.isnan(fold).any() else fold[:, None] == np.unique(fold)
        samples[method] = Sample(values, np.zeros_like(values), Rule(), "mean", folds=folds)
    return samples


def recovery(name):
    return column(f"study-{name}")


def probe(name, scored_on="reversed"):
    return column(f"shift-{name}", scored_on=scored_on)


def means(question, *arguments):
    """[methods, sets]"""
    return pd.DataFrame(
        {
            title: {m: float(s.center()) for m, s in question(name, *arguments).items()}
            for name, title in SETS.items()
        }
    )


def with_interval(difference, low, high, **_):
    return f"{difference:+z.1f} [{low:+z.1f}, {high:+z.1f}]"


def over_sets(differences):
    return differences.mean(), *stats.ttest_1samp(differences, 0).confidence_interval()


def entries(samples, spread=False):
    """A column's means. Those that cannot be told from the best are bold."""
    found = {}
    for (method, sample), is_best in zip(
        samples.items(), among_the_best([*samples.values()], 1), strict=True
    ):
        text = f"{sample.center():.1f}" + (f" ± {sample.shown().std(ddof=1):.1f}" if spread else "")
        found[method] = f"**{text}**" if is_best else text
    return found


def study(question, further_means=()):
    """`further_means` are pairs of a column's title and the distribution that it is scored on."""
    centers = means(question)
    rival = centers.drop(["HFS", "standardised HFS"]).mean(axis=1).idxmax()
    bases, columns = {f"HFS minus {base}": base for base in ("beta-VAE", rival)}, {}
    for name, title in SETS.items():
        samples = question(name)
        columns[title] = entries(samples) | {
            label: with_interval(**compare(samples["HFS"], samples[base]))
            for label, base in bases.items()
        }
    pooled = {"Mean": centers} | {title: means(question, on) for title, on in further_means}
    for title, each in pooled.items():
        columns[title] = {**each.mean(axis=1).map("{:.1f}".format)} | {
            label: with_interval(*over_sets(each.loc["HFS"] - each.loc[base]))
            for label, base in bases.items()
        }
    return pd.DataFrame(columns)


def headline():
    questions = {
        "Recovering the factors": recovery,
        "A probe under the reversed correlation": probe,
    }
    rows = {}
    for title, question in questions.items():
        found = study(question)["Mean"]
        rival = found.index[-1].removeprefix("HFS minus ")
        rows[title] = {
            "HFS": found["HFS"],
            "beta-VAE": found["beta-VAE"],
            "The best rival": f"{found[rival]} ({rival})",
            "HFS minus beta-VAE": found["HFS minus beta-VAE"],
            "HFS minus that rival": found.iloc[-1],
        }
    return pd.DataFrame(rows).T


def verdicts(samples):
    """For each pair of methods, 1 if the first surely wins, -1 if the second does, and else 0."""
    gaps = (compare(*pair) for pair in combinations(samples.values(), 2))
    return np.array([int(gap["low"] > 0) - int(gap["high"] < 0) for gap in gaps])


def recut():
    rows = {}
    for title, question in {"Recovery": recovery, "Reversed probe": probe}.items():
        first, second = verdicts(question("mice")), verdicts(question("mice-recut"))
        rows[title] = {
            "Pairs of methods": len(first),
            "Sure on the first cut": np.count_nonzero(first),
            "Sure on the second": np.count_nonzero(second),
            "Sure on both, alike": (first * second > 0).sum(),
            "Sure on both, reversed": (first * second < 0).sum(),
        }
    return pd.DataFrame(rows).T


def chosen(sweep):
    firsts = results(sweep).groupby("method", sort=False).first()
    settings = (
        firsts["configuration"].str.replace(r"\S+\.(\w+)=(\S+)", r"\1 \2,", regex=True).str[:-1]
    )
    return settings + np.where(firsts["at_edge"].notna(), " (edge)", "")


def demo():
    columns = {}
    for correlation in ("none", "tied"):
        samples = column("demo", correlation=correlation)
        gap = compare(samples["hfs"], samples["beta-vae"], samples["beta-tcvae"])
        columns[f"`{correlation}`"] = entries(samples, spread=True) | {
            "hfs minus the best baseline": with_interval(**gap)
        }
    return pd.DataFrame(columns)


def images():
    samples = column("images")
    columns = {"DCI-D x 100": entries(samples, spread=True)}
    for base in ("beta-vae", "beta-tcvae"):
        columns[f"Minus {base}"] = {
            method: with_interval(**compare(sample, samples[base]))
            for method, sample in samples.items()
            if method != base
        }
    return pd.DataFrame(columns).assign(Chosen=chosen("images"))


def two_methods(sweep, method, base):
    rows = {}
    for dataset in results(sweep)["dataset"].unique():
        samples = column(sweep, dataset=dataset)
        gap = with_interval(**compare(samples[method], samples[base]))
        rows[f"`{dataset}`"] = entries(samples, spread=True) | {f"{method} minus {base}": gap}
    return pd.DataFrame(rows).T


TABLES = {
    "headline": headline,
    "recovery": lambda: study(recovery),
    "probes": lambda: study(probe, [("Mean, removed", "none"), ("Mean, unchanged", "training")]),
    "recut": recut,
    "chosen": lambda: pd.DataFrame(
        {title: chosen(f"study-{name}") for name, title in SETS.items()}
    ),
    "images": images,
    "demo": demo,
    "sequences": lambda: two_methods("sequences", "slow-vae", "beta-vae"),
    "likelihoods": lambda: two_methods("likelihoods", "Negative binomial", "Poisson"),
    "defaults": lambda: two_methods("defaults", "VAE", "PCA"),
}


def markdown(table):
    head, *rows = [["", *table.columns], *table.fillna("").astype(str).itertuples()]
    head, *rows = (f"| {' | '.join(row)} |\n".replace("|  |", "| |") for row in (head, *rows))
    return "".join([head, "|---" * (len(table.columns) + 1) + "|\n", *rows])


def with_tables(text):
    return MARKED.sub(lambda found: found[1] + markdown(TABLES[found[2]]()), text)


def draw(question, label, file):
    """A panel for each set with each fold's mean, and one with the differences over all sets."""
    from matplotlib.figure import Figure

    figure, centers = Figure((10, 6), layout="constrained"), means(question)
    *panels, last = figure.subplots(2, 3, sharey=True).flat
    colours = ["tab:orange" if "HFS" in method else "tab:blue" for method in centers.index]
    for (name, title), panel in zip(SETS.items(), panels, strict=True):
        for at, sample in enumerate(question(name).values()):
            folds = sample.in_units().shown()
            panel.plot(folds, [at] * len(folds), "o", color=colours[at], alpha=0.45, mew=0)
            panel.plot(sample.center(), at, "|", color="black", markersize=14)
        panel.set(title=title, xlabel=label(name))
    last.axvline(0, color="0.6")
    for at, method in enumerate(centers.index):
        if method != "beta-VAE":
            middle, *ends = over_sets(centers.loc[method] - centers.loc["beta-VAE"])
            last.plot(ends, [at, at], color=colours[at])
            last.plot(middle, at, "o", color=colours[at])
    last.set(title="Minus beta-VAE, over all sets", xlabel="points, with the 95% interval")
    last.set(yticks=range(len(centers)), yticklabels=centers.index, ylim=(len(centers) - 0.5, -0.5))
    for panel in figure.axes:
        panel.grid(axis="y", color="0.92")
    figure.savefig(ROOT / "docs" / file, dpi=100)


if __name__ == "__main__":
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        page.write_text(with_tables(page.read_text("utf-8")), "utf-8")
    titles = {"mcc": "MCC x 100", "probing": "Sparse probing x 100"}
    draw(recovery, lambda name: titles[results(f"study-{name}")["score"][0]], "study-recovery.png")
    draw(probe, lambda _: "DCI-I x 100, reversed", "study-probes.png")
