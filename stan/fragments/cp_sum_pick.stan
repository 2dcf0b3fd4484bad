model {
  // The uniform number picks one gap, by inverting the distribution function.
  vector[n_gaps] $passed = ceil($uniform[j] - cumulative_sum(softmax($jump_at)));
  vector[n_gaps] $chosen = append_row(1, $passed[1:(n_gaps - 1)]) - $passed;
  $picked[j] = dot_product($chosen, $places);
}
