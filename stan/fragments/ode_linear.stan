model {
  // The rates are linear, so the states pass from stop to stop by a matrix exponential.
  matrix[$M, $S] $solution;
  {
    matrix[$K, $E] rates;
    for (k in 1:$K) {
      rates[k] = $lengths[k] * [$coefficients];
    }
    matrix[$K, $E] across = each_exp(rates, $identity, $halvings, $product);
    matrix[$M, $E] passage = across[$interval];
    // Each round doubles the number of intervals that a passage spans, back to its series' start.
    for (k in 1:$R) {
      passage = each_product(passage, passage[$earlier[k]], $product);
    }
    matrix[$M, $S] initial = [$initial]';
    $solution = (passage .* initial[:, $column]) * $to_state;
  }
}
