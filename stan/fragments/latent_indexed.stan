transformed parameters {
  // The levels of $about
  // Each is sampled around its approximate posterior given the other parameters, which leaves no
  // funnel however much its rows say. With the Jacobian, the change is exact.
  vector[$J] $sds = inv_sqrt($ZtWZ + inv_square($width));
  vector[$J] $values = square($sds) .* ($ZtWy + $centre / square($width)) + $sds .* $raw;
}
model {
  target += sum(log($sds));
}
