transformed parameters {
  matrix[$J, $K] $values = to_matrix($joint[$places], $J, $K);  // $about
}
model {
  to_vector($values * $inverse') ~ std_normal();
  target += -$J * sum(log(diagonal($L)));
}
