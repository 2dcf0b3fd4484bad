transformed parameters {
  // $about, sampled around what each one's measurement implies.
  vector[$N] $true;
  {
    vector[$N] shrinkage = square($se) ./ (square($sd) + square($se));
    $true = $x + shrinkage .* ($mean - $x) + $sd * sqrt(shrinkage) .* $z;
  }
}
model {
  $x ~ normal($mean, sqrt(square($sd) + square($se)));
  $z ~ std_normal();
}
