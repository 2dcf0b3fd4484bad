model {
  // $about: summed over the gaps between each group's rows.
  for (j in 1:$J) {
    int gap_from = $first_gap[j];
    int gap_to = $first_gap[j + 1] - 1;
    int n_gaps = gap_to - gap_from + 1;
    $steps
  }
}
