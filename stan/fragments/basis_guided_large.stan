transformed parameters {
  // Weights of $about
  // They are sampled around an approximate posterior. Its scales follow the other parameters, but its
  // correlations are fixed, which spares a Cholesky factor at every step. With the Jacobian, the change is exact.
  vector[$K] $weights;
  real $log_prior;
  {
    vector[$K] sds = $sds;
    vector[$K] shrinkage = inv_sqrt(1 + square(sds) .* $information);
    vector[$K] standard = shrinkage .* ($root * (((shrinkage .* sds .* ($pull))' * $root)' + $z));
    $weights = sds .* standard;
    $log_prior = -0.5 * dot_self(standard) + sum(log(shrinkage));
  }
}
model {
  target += $log_prior;
}
