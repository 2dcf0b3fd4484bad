model {
  {
    // A row with a row at each of its lags enters by cross-products, and the others through the filter.
    vector[$n] filtered_spread = $spread;
    real regular_squares = dot_self($innovations);
    real irregular_squares = dot_self($is_irregular .* ($residual - $carried) ./ filtered_spread);
    target += -$N * log($sigma) - dot_product($is_irregular, log(filtered_spread));
    target += -0.5 * (regular_squares + irregular_squares) / square($sigma);
  }
}
