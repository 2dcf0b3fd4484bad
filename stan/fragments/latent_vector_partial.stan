transformed parameters {
  // The $about
  // They are sampled around their approximate posterior given the other parameters, which removes
  // the funnel. With the Jacobian, the change is exact.
  vector[$K] $values;
  real $log_prior;
  {
    vector[$K] prior_sds = $L;
    vector[$K] right_side = $right_side;
    matrix[$K, $K] factor = cholesky_decompose(add_diag($ZtWZ .* (prior_sds * prior_sds'), 1));
    vector[$K] forward = mdivide_left_tri_low(factor, prior_sds .* right_side) + $raw;
    vector[$K] standard = mdivide_right_tri_low(forward', factor)';
    $values = prior_sds .* standard;
    $log_prior = -0.5 * dot_self(standard) - sum(log(diagonal(factor)));
  }
}
model {
  target += $log_prior;
}
