transformed parameters {
  // $about
  // They are sampled as their weighted mean, which stands in for an intercept, and the logs of their gaps.
  vector[$T] $values;
  {
    vector[$T] heights = append_row(0, cumulative_sum(exp($free[2:$T])));
    $values = $free[1] + heights - dot_product($weights, heights);
  }
}
model {
  target += sum($free[2:$T]);  // the Jacobian of exp
}
