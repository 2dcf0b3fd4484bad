transformed parameters {
  // The $about
  // They are sampled around an approximate posterior. Its scales follow the other parameters, but its
  // correlations are fixed, which spares a Cholesky factor at every step. With the Jacobian, the change is exact.
  vector[$K] $values;
  real $log_prior;
  {
    vector[$K] prior_sds = $L;
    vector[$K] right_side = $right_side;
    vector[$K] shrinkage = inv_sqrt(1 + square(prior_sds) .* $information);
    row_vector[$K] forward = (shrinkage .* prior_sds .* right_side)' * $inverse_factor;
    vector[$K] standard = shrinkage .* ($inverse_factor * (forward' + $raw));
    $values = prior_sds .* standard;
    $log_prior = -0.5 * dot_self(standard) + sum(log(shrinkage));
  }
}
model {
  target += $log_prior;
}
