// Many small sparse matrices at once. Each row of A holds the entries of one.
matrix each_product(matrix A, matrix B, data array[] int left, data array[] int right, data matrix entry) {
  return (A[:, left] .* B[:, right]) * entry;
}
// By scaling and squaring a Taylor series of order 4. Early squarings work on exp(A) - I, which keeps the
// digits of slow rates, and the last 6 on exp(A), which keeps those of states that have nearly vanished.
matrix each_exp(matrix A, data vector identity, data int halvings,
                data array[] int left, data array[] int right, data matrix entry) {
  matrix[rows(A), cols(A)] X = A * pow(0.5, halvings);
  matrix[rows(A), cols(A)] E = X;
  for (k in 1:3) {
    E = X + each_product(X, E, left, right, entry) / (5 - k);
  }
  for (k in 7:halvings) {
    E = 2 * E + each_product(E, E, left, right, entry);
  }
  E += rep_matrix(identity', rows(A));
  for (k in 1:6) {
    E = each_product(E, E, left, right, entry);
  }
  return E;
}
