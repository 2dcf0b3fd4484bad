transformed parameters {
  // The $about
  // They are sampled around their approximate posterior given the other parameters, along axes where
  // they are independent. That removes the funnel. With the Jacobian, the change is exact.
  vector[$K] $values;
  real $log_prior;
  {
    vector[$K] right_side = $right_side;
    vector[$K] shrinkage = inv_sqrt(1 + square($sd) * $information);
    vector[$K] standard = shrinkage .* ($sd * shrinkage .* right_side + $raw);
    $values = $sd * ($axes * standard);
    $log_prior = -0.5 * dot_self(standard) + sum(log(shrinkage));
  }
}
model {
  target += $log_prior;
}
