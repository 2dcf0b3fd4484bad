model {
  {
    // The $about
    // They change the sum of squares through their cross-products alone.
    matrix[$J, $K] right_side = $right_side;
    $squares += group_quadratic($ZtWZ, $values) - 2 * dot_product(to_vector(right_side), to_vector($values));
  }
}
