parameters {
  real<lower=0> $common;
  real<lower=0> $slab;
  vector<lower=0>[$P] $local;
}
transformed parameters {
  // The precisions of the horseshoe and of the slab add up.
  vector[$P] $sds = $local ./ sqrt(inv_square($common * $prior[3] * $noise) + square($local) * inv(square($prior[5]) * $slab));
}
model {
  $local ~ student_t($prior[1], 0, 1);
  $common ~ student_t($prior[2], 0, 1);
  $slab ~ inv_gamma($prior[4] / 2, $prior[4] / 2);
}
