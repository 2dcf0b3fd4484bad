transformed parameters {
  vector[$K] $values = $L .* $raw;  // $about
}
model {
  $raw ~ std_normal();
}
