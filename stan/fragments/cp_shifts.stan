transformed parameters {
  // The deviations $about, which sum to zero.
  // They are sampled around their rough posterior given the sd, which leaves no funnel.
  real $scale = inv_sqrt(inv_square($sd) + $information);
  vector[$J] $zero_sum = $information * square($scale) * $estimates + $scale * ($z - mean($z));
}
model {
  target += ($J - 1) * log($scale / $sd) - 0.5 * dot_self($shifts) / square($sd);
  target += -0.5 * $J * square(mean($z));  // the one direction that a sum of zero leaves free
}
