"""Months of GPU time hang on these ids. The digests are those that 9d71698 gave; never change one."""

import hashlib

import pytest

from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer.terms.tripod import Tripod
from support.sweeps import ROOT, sweep_of

DIGESTS = {
    "table1": "c3ef55c60ff6278f",
    "table2": "977fe2f0545f0279",
    "table3": "e9990f859e6452c7",
    "table4": "3c968f339642cfc0",
    "table5": "9bd76e73c8dcf5ab",
    "figure2": "bdd5c275885ed520",
    "figure3": "e0ac3aadf4995e08",
    "figure4": "ffc393630d0b786b",
    "figure5": "82ea38189f2064b0",
    "figure6": "ffc393630d0b786b",
    "figure7": "e0ac3aadf4995e08",
    "figure8": "e0ac3aadf4995e08",
    "figure9": "230773da25696a1a",
    "figure10": "bdd5c275885ed520",
    "figure11": "230773da25696a1a",
    "table1-cell": "952811bb36d6e44c",
    "table1-short": "f4032630aea3bc85",
    "table1-race": "22772901011c94cc",
    "baselines": "991b391de62b14e5",
    "modern": "16ea7dee84817326",
}


@pytest.mark.parametrize("name", DIGESTS)
def test_a_papers_spec_keeps_its_trial_ids_and_the_docs_have_their_count(name, monkeypatch):
    """Of a spec that chooses on tuning seeds, those of its first round."""
    monkeypatch.setattr(Tripod, "revision", 2)  # it was corrected since, as the changelog says
    ids = sorted(sweep_of(load_spec(name)).trials)
    assert hashlib.sha256(" ".join(ids).encode()).hexdigest()[:16] == DIGESTS[name]
    if name[-1].isdigit():
        page = (ROOT / "docs/paper.md").read_text("utf-8").splitlines()
        (row,) = (line for line in page if f"`hfsweep run {name}`" in line)
        assert f"| {len(ids):,} |" in row
