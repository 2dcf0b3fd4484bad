transformed parameters {
  // $about
  // Each slope is non-centred while its prior is narrower than its likelihood, and centred beyond.
  vector[$P] $ratio = sqrt(1 + square($sds) .* $information);
  vector[$P] $b = $sds .* $z ./ $ratio;
}
model {
  target += -sum(log($ratio)) - 0.5 * dot_self($z ./ $ratio);
}
