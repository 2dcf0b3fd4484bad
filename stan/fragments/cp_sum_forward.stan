model {
  // The log density of all before each gap, with $about in an earlier one.
  vector[n_gaps] $reached = rep_vector($impossible, n_gaps);
  for (g in 2:n_gaps) {
    $reached[g] = log_sum_exp($reached[g - 1], $jump_at[g - 1]) + $before[gap_from + g - 1];
  }
}
