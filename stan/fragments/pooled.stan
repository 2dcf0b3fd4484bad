transformed parameters {
  // $about
  // Along each axis of their likelihood, the slopes are sampled around their approximate posterior given the other
  // parameters. That leaves no funnel however much the rows say. With the Jacobian, the change is exact.
  vector[$P] $sds = rep_vector(1, $P) ./ sqrt($information + inv_square($width));
  vector[$P] $values = $sds .* ($sds .* ($score + $ones * ($centre / square($width))) + $raw);
}
model {
  target += sum(log($sds));
}
