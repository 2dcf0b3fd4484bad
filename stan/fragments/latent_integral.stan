model {
  {
    // The $about
    // They are integrated out here, and drawn exactly afterwards.
    matrix[$J, $K] right_side = $right_side;
    matrix[$K, $K] relative = $L / $sigma;
    matrix[$J, $K * $K] factors = group_cholesky($ZtWZ, relative);
    $squares -= dot_self(to_vector(group_forward(factors, right_side * relative)));
    target += -group_log_det(factors, $K);
  }
}
