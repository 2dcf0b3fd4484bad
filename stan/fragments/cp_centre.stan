parameters {
  real $raw;
}
transformed parameters {
  // $about
  real $scale = sqrt((square($sd) + $variance) / $J);
  real $centre = $guess + $scale * $raw;
}
model {
  target += log($scale);  // the centre's prior is flat, which leaves its Jacobian
}
