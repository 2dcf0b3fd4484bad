transformed parameters {
  // Each group has its own $about.
  // A map that is the identity away from the limits, and bends smoothly so as never to pass them.
  vector[$J] $unconfined = $centre + $zero_sum;
  vector[$J] $over = ($unconfined - $low) ./ $softness;
  vector[$J] $under = ($high - $unconfined) ./ $softness;
  vector[$J] $places = $low + $softness .* (log1p_exp($over) - log1p_exp(-$under));
  vector[$J] $shifts = $places - mean($places);
}
model {
  // The Jacobian of that map.
  target += sum(log_inv_logit($over) + log_inv_logit($under) + log1m_exp(-($over + $under)));
}
