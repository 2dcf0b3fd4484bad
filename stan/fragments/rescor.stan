model {
  // The standardised residuals, a row for each response, are multivariate normal.
  target += -0.5 * dot_self(to_vector(mdivide_left_tri_low($L, $residuals)));
  target += -$count * sum(log(diagonal($L)));
}
