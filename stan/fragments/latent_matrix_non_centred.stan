transformed parameters {
  matrix[$J, $K] $values = $raw * $L';  // $about
}
model {
  to_vector($raw) ~ std_normal();
}
