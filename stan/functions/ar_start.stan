// As arma_filter, for the first rows of autoregressions without gaps: no more of them than there are lags.
vector ar_start(vector residual, matrix ar, array[,] int shapes) {
  matrix[cols(ar), cols(ar)] root = cholesky_decompose(stationary_covariance(ar[1]'));
  vector[rows(residual)] carried;
  vector[rows(residual)] variance;
  for (pattern in 1:size(shapes)) {
    int n = shapes[pattern, 1];
    int runs = shapes[pattern, 2];
    int before = shapes[pattern, 4];
    matrix[n, runs] own = to_matrix(residual[(before + 1):(before + n * runs)], runs, n)';
    matrix[n, n] part = root[1:n, 1:n];
    matrix[n, runs] spread = rep_matrix(diagonal(part), runs);
    carried[(before + 1):(before + n * runs)] = to_vector((own - spread .* mdivide_left_tri_low(part, own))');
    variance[(before + 1):(before + n * runs)] = to_vector(square(spread)');
  }
  return append_row(carried, variance);
}
