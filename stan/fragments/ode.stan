functions {
  // States and time are rescaled, so that the tolerances mean the same in any units.$meanings
  vector rates(real t, vector y, data vector unit, data vector gain, data real start, data real pace$inputs) {
    $body
    return [$slopes]';
  }
}
transformed data {
  array[$M] real stop_times = to_array_1d($elapsed);
  vector[$S] rate_gain = $pace ./ $unit;
}
model {
  // $about
  array[$M] vector[$S] $solution;
  for (s in 1:$J) {
    $solution[$origin[s]] = $initial;
  }
  for (k in 1:$K) {
    int s = $owner[k];
    int first = $begins[k];
    int last = $ends[k];
    $solution[(first + 1):last] = $solver(
      rates, $resumed, stop_times[first], stop_times[(first + 1):last],
      $tolerance, $floor, $limit,
      $unit, rate_gain, $start[s], $pace$arguments
    );
  }
}
