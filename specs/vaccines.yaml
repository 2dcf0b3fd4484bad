# A random-effects meta-analysis of log risk ratios, from each trial's cases in two arms of the same size.
data:
  path: ../data/vaccines.csv
  derive:
    log_rr: log(treated / control)
    error: sqrt(1 / treated + 1 / control - 2 / size)
formula: log_rr | se(error) ~ 1 + (1 | study)
priors:
  Intercept: normal(0, 2)
  sd: normal(0, 0.5)
