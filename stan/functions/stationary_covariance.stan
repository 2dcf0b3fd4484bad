// Of successive values of an autoregression whose innovations have variance 1.
matrix stationary_covariance(vector ar) {
  int m = rows(ar);
  matrix[m, m] orders = lower_orders(ar);
  vector[m] by_lag = rep_vector(exp(-sum(log1m(square(diagonal(orders))))), m);
  for (k in 1:(m - 1)) {
    by_lag[k + 1] = dot_product(orders[1:k, k], reverse(by_lag[1:k]));
  }
  vector[2 * m - 1] both_ways = append_row(reverse(by_lag), by_lag[2:m]);
  matrix[m, m] covariance;
  for (k in 1:m) {
    covariance[:, k] = both_ways[(m - k + 1):(2 * m - k)];
  }
  return covariance;
}
