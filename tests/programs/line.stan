// Written by bayesfit. Data and the priors' values come in through the data block, and names are in comments.
// y ~ x + z + offset(flag)
// Family: gaussian (identity link)
data {
  real sigma_prior_df;
  real sigma_prior_location;
  real sigma_prior_scale;
  int<lower=0> n_summed;  // rows
  int<lower=0> n_reduced;  // rows of a QR factor, which stands in for the data
  int<lower=0> P;
  int<lower=0> P_free;
  vector[P_free] b_shift;
  matrix[P_free, P_free] b_basis;
  real coefficient1_prior_beta;
  matrix[P_free, 1] b_coupling;
  array[P] int b_order;
  int<lower=0> n_b_student_t;
  array[n_b_student_t] int b_with_student_t;
  vector[n_b_student_t] b_student_t_df;
  vector[n_b_student_t] b_student_t_location;
  vector[n_b_student_t] b_student_t_scale;
  int<lower=0> n_b_normal;
  array[n_b_normal] int b_with_normal;
  vector[n_b_normal] b_normal_location;
  vector[n_b_normal] b_normal_scale;
  matrix[n_reduced, P] X_reduced;  // columns of b_Intercept, b_x, b_z
  vector[n_reduced] y_reduced;  // y
}
parameters {
  real<lower=0> sigma;
  vector[P_free] b_white;
  real<lower=0> coefficient1;  // b_z
}
transformed parameters {
  // b_Intercept, b_x, b_z
  vector[P] b = append_row(b_shift + b_basis * b_white + b_coupling * [coefficient1]', [coefficient1]')[b_order];
}
model {
  sigma ~ student_t(sigma_prior_df, sigma_prior_location, sigma_prior_scale);  // student_t(3, 0, 1.8)
  coefficient1 ~ exponential(coefficient1_prior_beta);  // exponential(1)
  // Intercept ~ student_t(3, 0.7, 1.7)
  b[b_with_student_t] ~ student_t(b_student_t_df, b_student_t_location, b_student_t_scale);
  b[b_with_normal] ~ normal(b_normal_location, b_normal_scale);  // b_x ~ normal(0, 5.6)
  vector[n_reduced] residual = y_reduced - X_reduced * b;
  real squares = dot_self(residual);
  target += -n_summed * log(sigma) - 0.5 * squares / square(sigma);
}
