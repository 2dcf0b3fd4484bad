// An autoregression's coefficients from its partial autocorrelations, by Durbin and Levinson's recursion.
vector from_partials(vector partial) {
  vector[rows(partial)] ar = partial;
  for (k in 2:rows(partial)) {
    vector[k - 1] lower_order = ar[1:(k - 1)];
    ar[1:(k - 1)] = lower_order - partial[k] * reverse(lower_order);
  }
  return ar;
}
// Column k holds the best coefficients of order k, so the diagonal holds the partial autocorrelations.
matrix lower_orders(vector ar) {
  int m = rows(ar);
  matrix[m, m] orders = rep_matrix(0, m, m);
  orders[:, m] = ar;
  for (back in 1:(m - 1)) {
    int k = m - back;
    real partial = orders[k + 1, k + 1];
    vector[k] rest = orders[1:k, k + 1];
    orders[1:k, k] = (rest + partial * reverse(rest)) / (1 - square(partial));
  }
  return orders;
}
