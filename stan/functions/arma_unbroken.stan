// As arma_filter, for long series without gaps, at a fraction of its cost. `q` is the order of the moving average.
// The errors that follow from a start at zero are the innovations plus m columns times standard normals.
// Each column is taken out in turn, by regressing every row on those before it.
vector arma_unbroken(vector residual, matrix ar, matrix loading, array[,] int shapes, int q) {
  int m = cols(ar);
  row_vector[m] lags = ar[1];
  row_vector[m] z = loading[1];
  matrix[m, m] state = cholesky_decompose(stationary_covariance(lags'));
  matrix[m, m] left;  // of the state before the first row, in the first residuals
  for (t in 1:m) {
    state = append_row(lags * state, state[1:(m - 1)]);
    left[t] = z * state;
  }
  matrix[m, m] start = left;
  for (j in 1:(m - 1)) {
    start -= lags[j] * append_row(rep_matrix(0, j, m), left[1:(m - j)]);
  }
  vector[rows(residual)] carried;
  vector[rows(residual)] variance;
  for (series in 1:size(shapes)) {
    int n = shapes[series, 1];
    int before = shapes[series, 4];
    vector[n] own = residual[(before + 1):(before + n)];
    vector[n] error = own;
    for (j in 1:m) {
      error -= lags[j] * append_row(rep_vector(0, j), own[1:(n - j)]);
    }
    // Not quite zero, since the processor is slow on the tiny numbers that it would decay to.
    vector[n] impulse = append_row(1, rep_vector(1e-60, n - 1));
    for (t in 2:n) {
      for (j in 1:min(q, t - 1)) {
        error[t] -= z[j + 1] * error[t - j];
        impulse[t] -= z[j + 1] * impulse[t - j];
      }
    }
    matrix[n, m] delayed;
    delayed[:, 1] = impulse;
    for (j in 1:(m - 1)) {
      delayed[:, j + 1] = append_row(rep_vector(0, j), impulse[1:(n - j)]);
    }
    matrix[n, m + 1] columns = append_col(delayed * start, error);
    vector[n] spread = rep_vector(1, n);
    for (k in 1:m) {
      vector[n] h = columns[:, k];
      vector[n] through = 1 + cumulative_sum(square(h));
      vector[n] prior = append_row(1, through[1:(n - 1)]);
      vector[n] gain = h ./ prior;
      vector[n] widening = sqrt(through ./ prior);
      for (later in (k + 1):(m + 1)) {
        vector[n] x = columns[:, later];
        vector[n] sums = cumulative_sum(h .* x);
        columns[:, later] = (x - gain .* append_row(0, sums[1:(n - 1)])) ./ widening;
      }
      spread = spread .* widening;
    }
    carried[(before + 1):(before + n)] = own - spread .* columns[:, m + 1];
    variance[(before + 1):(before + n)] = square(spread);
  }
  return append_row(carried, variance);
}
