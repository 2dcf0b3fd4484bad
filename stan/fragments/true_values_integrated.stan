model {
  // $about, given any before: their sd, their z scores, and each score's covariance with the error's effect.
  vector[$N] $sd = sqrt($variance);
  vector[$N] $z = $residual ./ $sd;
  vector[$N] $loading = $covariance ./ $sd;
  target += -sum(log($sd)) - 0.5 * dot_self($z);
}
