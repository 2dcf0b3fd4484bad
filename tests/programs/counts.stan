// Written by bayesfit. Data and the priors' values come in through the data block, and names are in comments.
// count ~ x + (x | g) + (1 | h)
// Family: poisson (log link)
data {
  int<lower=0> P;
  int<lower=0> n_b_student_t;
  array[n_b_student_t] int b_with_student_t;
  vector[n_b_student_t] b_student_t_df;
  vector[n_b_student_t] b_student_t_location;
  vector[n_b_student_t] b_student_t_scale;
  int<lower=0> n_b_normal;
  array[n_b_normal] int b_with_normal;
  vector[n_b_normal] b_normal_location;
  vector[n_b_normal] b_normal_scale;
  int<lower=0> N;  // rows
  matrix[N, P] X;  // columns of b_Intercept, b_x
  int<lower=0> J_group1;  // levels of g
  int<lower=0> K_group1;  // coefficients that vary by g
  real sd1_group1_prior_df;
  real sd1_group1_prior_location;
  real sd1_group1_prior_scale;
  real sd2_group1_prior_df;
  real sd2_group1_prior_location;
  real sd2_group1_prior_scale;
  int<lower=0> K_cor_group1;
  real L_cor_group1_prior_eta;
  array[N] int level_group1;  // g
  vector[N] z1_group1;  // x
  int<lower=0> J_group2;  // levels of h
  int<lower=0> K_group2;  // coefficients that vary by h
  real sd1_group2_prior_df;
  real sd1_group2_prior_location;
  real sd1_group2_prior_scale;
  array[N] int level_group2;  // h
  array[N] int y;  // count
}
parameters {
  vector[P] b_free;
  real<lower=0> sd1_group1;  // sd_g__Intercept
  real<lower=0> sd2_group1;  // sd_g__x
  cholesky_factor_corr[K_cor_group1] L_cor_group1;  // cor_g
  matrix[J_group1, K_group1] r_raw_group1;
  real<lower=0> sd1_group2;  // sd_h__Intercept
  matrix[J_group2, K_group2] r_raw_group2;
}
transformed parameters {
  vector[P] b = b_free;  // b_Intercept, b_x
  // Cholesky factor of the covariance by g
  matrix[K_group1, K_group1] L_group1 = diag_pre_multiply([sd1_group1, sd2_group1]', L_cor_group1);
  matrix[J_group1, K_group1] r_group1 = r_raw_group1 * L_group1';  // deviations by g
  matrix[K_group2, K_group2] L_group2 = diag_matrix([sd1_group2]');  // Cholesky factor of the covariance by h
  matrix[J_group2, K_group2] r_group2 = r_raw_group2 * L_group2';  // deviations by h
}
model {
  // Intercept ~ student_t(3, 0.9, 2.5)
  b[b_with_student_t] ~ student_t(b_student_t_df, b_student_t_location, b_student_t_scale);
  b[b_with_normal] ~ normal(b_normal_location, b_normal_scale);  // b_x ~ normal(0, 2.5)
  // student_t(3, 0, 2.5)
  sd1_group1 ~ student_t(sd1_group1_prior_df, sd1_group1_prior_location, sd1_group1_prior_scale);
  // student_t(3, 0, 2.4)
  sd2_group1 ~ student_t(sd2_group1_prior_df, sd2_group1_prior_location, sd2_group1_prior_scale);
  L_cor_group1 ~ lkj_corr_cholesky(L_cor_group1_prior_eta);  // lkj(1)
  to_vector(r_raw_group1) ~ std_normal();
  // student_t(3, 0, 2.5)
  sd1_group2 ~ student_t(sd1_group2_prior_df, sd1_group2_prior_location, sd1_group2_prior_scale);
  to_vector(r_raw_group2) ~ std_normal();
  vector[N] mu = X * b + r_group1[:, 1][level_group1] + z1_group1 .* r_group1[:, 2][level_group1] + r_group2[:,
      1][level_group2];
  target += poisson_log_lupmf(y | mu);
}
generated quantities {
  matrix[K_cor_group1, K_cor_group1] cor_group1 = L_cor_group1 * L_cor_group1';
}
