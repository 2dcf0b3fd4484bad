transformed parameters {
  // The $about
  // They are sampled together, around their approximate posterior given their covariances. That leaves no
  // funnel where one grouping can stand in for another. With the Jacobian, the change is exact.
  vector[$M] $values;
  real $log_jacobian;
  {
    vector[$M] right_side = $right_side;
    matrix[$M, $M] prior_precision = to_matrix($entries[$places], $M, $M);
    matrix[$M, $M] factor = cholesky_decompose($ZtWZ + prior_precision);
    vector[$M] forward = mdivide_left_tri_low(factor, right_side) + $raw;
    $values = mdivide_right_tri_low(forward', factor)';
    $log_jacobian = -sum(log(diagonal(factor)));
  }
}
model {
  target += $log_jacobian;
}
