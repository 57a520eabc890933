# The two likelihoods of counts (docs/methods.md).
sweep: likelihoods
seeds: 5
data: [rna-mixtures]
train: {steps: 2000}
methods:
  Negative binomial: {negative_binomial: {}, kl: {}}
  Poisson: {poisson: {}, kl: {}}
metrics: [log_likelihood]
report: {baseline: Poisson}
