// Kalman's filter: each residual's mean given the earlier ones, and then its variance over that of an innovation.
// Runs with the same gaps lie side by side. `ar` and `loading` have a row for each residual, or one for all.
// Each of the `gaps` is in binary: the number of digits, then the digits from the lowest.
// The embedded engine unrolls these loops, so no integer may change within them.
vector arma_filter(vector residual, matrix ar, matrix loading, array[,] int shapes, array[,] int gaps) {
  int m = cols(ar);
  int sets = rows(ar);
  vector[rows(residual)] carried;
  vector[rows(residual)] variance;
  matrix[m, m] first_covariance = stationary_covariance(ar[1]');
  matrix[m - 1, m] shift = diag_matrix(rep_vector(1, m))[1:(m - 1)];
  matrix[m, m] innovation = diag_matrix(append_row(1, rep_vector(0, m - 1)));
  row_vector[m] lags = ar[1];
  row_vector[m] z = loading[1];
  matrix[m, m] transition = append_row(lags, shift);
  for (pattern in 1:size(shapes)) {
    int runs = shapes[pattern, 2];
    matrix[m, runs] state = rep_matrix(0, m, runs);
    matrix[m, m] covariance = first_covariance;
    for (n in 1:shapes[pattern, 1]) {
      int stop = shapes[pattern, 3] + n;
      int at = shapes[pattern, 4] + (n - 1) * runs + 1;
      if (sets > 1) {
        lags = ar[at];
        z = loading[at];
        transition = append_row(lags, shift);
      }
      if (n == 1) {
        if (sets > 1) {
          covariance = stationary_covariance(lags');
        }
      } else if (gaps[stop, 1] == 1 && m > 8) {
        // A large transition is mostly zeros.
        matrix[m, m] half = append_row(lags * covariance, covariance[1:(m - 1)]);
        covariance = append_col(half * lags', half[:, 1:(m - 1)]) + innovation;
        state = transition * state;
      } else {
        // By squaring, so that a long gap costs its logarithm.
        matrix[m, m] power = transition;
        matrix[m, m] noise = innovation;
        for (digit in 1:gaps[stop, 1]) {
          if (gaps[stop, digit + 1] == 1) {
            state = power * state;
            covariance = power * covariance * power' + noise;
          }
          if (digit < gaps[stop, 1]) {
            noise = power * noise * power' + noise;
            power = power * power;
          }
        }
      }
      row_vector[m] shared = z * covariance;
      real own = dot_product(shared, z);
      vector[m] gain = shared' / own;
      row_vector[runs] expected = z * state;
      state += gain * (residual[at:(at + runs - 1)]' - expected);
      covariance -= gain * shared;
      carried[at:(at + runs - 1)] = expected';
      variance[at:(at + runs - 1)] = rep_vector(own, runs);
    }
  }
  return append_row(carried, variance);
}
