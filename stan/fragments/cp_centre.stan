parameters {
  real $raw;
}
transformed parameters {
  // The centre about which the groups' $about are independent.
  real $scale = sqrt((square($sd) + $variance) / $J);
  real $centre = $guess + $scale * $raw;
}
model {
  target += log($scale);  // the centre's prior is flat, which leaves its Jacobian
}
