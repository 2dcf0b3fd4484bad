transformed parameters {
  // The $about
  // Each level is sampled around its approximate posterior given the other parameters: centred where
  // its rows say much, non-centred where they say little. With the Jacobian, the change is exact.
  matrix[$J, $K] $values;
  real $log_prior;
  {
    matrix[$J, $K] right_side = $right_side;
    matrix[$J, $K * $K] factors = group_cholesky($ZtWZ, $L);
    matrix[$J, $K] standard = group_backward(factors, group_forward(factors, right_side * $L) + $raw);
    $values = standard * $L';
    $log_prior = -0.5 * dot_self(to_vector(standard)) - group_log_det(factors, $K);
  }
}
model {
  target += $log_prior;
}
