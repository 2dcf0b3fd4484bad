transformed parameters {
  matrix[$J, $K] $values = diag_post_multiply($raw, $units);  // $about
}
model {
  to_vector($values * inverse($L)') ~ std_normal();
  target += -$J * sum(log(diagonal($L)));
}
