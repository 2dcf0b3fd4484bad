parameters {
  vector<lower=-1, upper=1>[$order] $partial;  // partial autocorrelations
}
transformed parameters {
  vector[$order] $lags = ${sign}from_partials($partial);  // $about
}
model {
  // The Jacobian of from_partials
  target += dot_product($power_plus, log1p($partial)) + dot_product($power_minus, log1m($partial));
}
