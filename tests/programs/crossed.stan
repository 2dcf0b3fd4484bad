// Written by bayesfit. Data and the priors' values come in through the data block, and names are in comments.
// y ~ x + (1 | g) + (0 + x | g) + (1 | h)
// Family: gaussian (identity link)
functions {
  // The sum of r[j] * A[j] * r[j]', where row j of A holds group j's K by K matrix.
  real group_quadratic(matrix A, matrix r) {
    int K = cols(r);
    real total = 0;
    for (k in 1:K) {
      for (l in 1:K) {
        total += dot_product(A[:, (k - 1) * K + l], r[:, k] .* r[:, l]);
      }
    }
    return total;
  }
  // A sparse matrix times x. Row i has the entries from first[i] up to, but without, next[i].
  vector sparse_times(vector entries, array[] int columns, array[] int first, array[] int next, vector x) {
    vector[rows(entries) + 1] running = append_row(0, cumulative_sum(entries .* x[columns]));
    return running[next] - running[first];
  }
  // Small linear algebra for all groups at once. Row j of a J by K*K matrix holds group j's K by K matrix.

  // The lower Cholesky factors of I + L' * A[j] * L.
  matrix group_cholesky(matrix A, matrix L) {
    int K = rows(L);
    matrix[rows(A), K * K] C = rep_matrix(0, rows(A), K * K);
    for (k in 1:K) {
      for (l in 1:k) {
        vector[rows(A)] rest = A * to_vector(L[:, k] * L[:, l]');
        for (m in 1:(l - 1)) {
          rest -= C[:, (k - 1) * K + m] .* C[:, (l - 1) * K + m];
        }
        if (l == k) {
          C[:, (k - 1) * K + l] = sqrt(1 + rest);
        } else {
          C[:, (k - 1) * K + l] = rest ./ C[:, (l - 1) * K + l];
        }
      }
    }
    return C;
  }
  // Solves C[j] * x[j]' = h[j]'.
  matrix group_forward(matrix C, matrix h) {
    int K = cols(h);
    matrix[rows(h), K] x = h;
    for (k in 1:K) {
      for (m in 1:(k - 1)) {
        x[:, k] -= C[:, (k - 1) * K + m] .* x[:, m];
      }
      x[:, k] ./= C[:, (k - 1) * K + k];
    }
    return x;
  }
  // Solves C[j]' * x[j]' = h[j]'.
  matrix group_backward(matrix C, matrix h) {
    int K = cols(h);
    matrix[rows(h), K] x = h;
    for (i in 1:K) {
      int k = K + 1 - i;
      for (m in (k + 1):K) {
        x[:, k] -= C[:, (m - 1) * K + k] .* x[:, m];
      }
      x[:, k] ./= C[:, (k - 1) * K + k];
    }
    return x;
  }
  // The sum of the log determinants of the factors.
  real group_log_det(matrix C, int K) {
    real total = 0;
    for (k in 1:K) {
      total += sum(log(C[:, (k - 1) * K + k]));
    }
    return total;
  }
}
data {
  real sigma_prior_df;
  real sigma_prior_location;
  real sigma_prior_scale;
  int<lower=0> n_summed;  // rows
  int<lower=0> n_reduced;  // rows of a QR factor, which stands in for the data
  int<lower=0> P;
  vector[P] b_shift;
  matrix[P, P] b_basis;
  int<lower=0> n_b_student_t;
  array[n_b_student_t] int b_with_student_t;
  vector[n_b_student_t] b_student_t_df;
  vector[n_b_student_t] b_student_t_location;
  vector[n_b_student_t] b_student_t_scale;
  int<lower=0> n_b_normal;
  array[n_b_normal] int b_with_normal;
  vector[n_b_normal] b_normal_location;
  vector[n_b_normal] b_normal_scale;
  matrix[n_reduced, P] X_reduced;  // columns of b_Intercept, b_x
  vector[n_reduced] y_reduced;  // y
  int<lower=0> J_group2;  // levels of h
  int<lower=0> K_group2;  // coefficients that vary by h
  real sd1_group2_prior_df;
  real sd1_group2_prior_location;
  real sd1_group2_prior_scale;
  matrix[J_group2, K_group2 * K_group2] ZtZ_group2;  // each level's cross-products, for the deviations by h
  vector[J_group2 * K_group2] Zty_group2;
  matrix[J_group2 * K_group2, P] ZtX_group2;
  int<lower=0> M_joint;  // deviations that are sampled together
  vector[M_joint] ZtWy_joint;
  matrix[M_joint, P] ZtWX_joint;
  matrix[M_joint, M_joint] ZtWZ_joint;
  array[M_joint * M_joint] int precision_entry_joint;
  matrix[P, M_joint] shear1_joint;
  array[J_group2 * K_group2] int place_group2;
  int<lower=0> J_group1;  // levels of g
  int<lower=0> K_group1;  // coefficients that vary by g
  real sd1_group1_prior_df;
  real sd1_group1_prior_location;
  real sd1_group1_prior_scale;
  real sd2_group1_prior_df;
  real sd2_group1_prior_location;
  real sd2_group1_prior_scale;
  matrix[J_group1, K_group1 * K_group1] ZtZ_group1;  // each level's cross-products, for the deviations by g
  vector[J_group1 * K_group1] Zty_group1;
  matrix[J_group1 * K_group1, P] ZtX_group1;
  int<lower=0> n_ZtZ_group2_group1;
  vector[n_ZtZ_group2_group1] ZtZ_group2_group1_entry;  // cross-products with the deviations by h
  array[n_ZtZ_group2_group1] int ZtZ_group2_group1_column;
  array[J_group1 * K_group1] int ZtZ_group2_group1_first;
  array[J_group1 * K_group1] int ZtZ_group2_group1_next;
}
parameters {
  real<lower=0> sigma;
  vector[P] b_white;
  real<lower=0> sd1_group2;  // sd_h__Intercept
  vector[M_joint] r_raw_joint;
  real<lower=0> sd1_group1;  // sd_g__Intercept
  real<lower=0> sd2_group1;  // sd_g__x
}
transformed parameters {
  vector[P] b = b_shift + b_basis * b_white;  // b_Intercept, b_x
  matrix[K_group2, K_group2] L_group2 = diag_matrix([sd1_group2]');  // Cholesky factor of the covariance by h
  matrix[K_group2, K_group2] L_inverse_group2 = inverse(L_group2);
  // The deviations by h
  // They are sampled together, around their approximate posterior given their covariances. That leaves no
  // funnel where one grouping can stand in for another. With the Jacobian, the change is exact.
  vector[M_joint] r_joint;
  real log_jacobian_joint;
  {
    vector[M_joint] right_side = ZtWy_joint - ZtWX_joint * b;
    matrix[M_joint, M_joint] prior_precision = to_matrix(append_row(0,
        to_vector(crossprod(L_inverse_group2)))[precision_entry_joint], M_joint, M_joint);
    matrix[M_joint, M_joint] factor = cholesky_decompose(ZtWZ_joint + prior_precision);
    vector[M_joint] forward = mdivide_left_tri_low(factor, right_side) + r_raw_joint;
    r_joint = mdivide_right_tri_low(forward', factor)';
    log_jacobian_joint = -sum(log(diagonal(factor)));
  }
  b -= shear1_joint * r_joint;  // these give way to the deviations
  matrix[J_group2, K_group2] r_group2 = to_matrix(r_joint[place_group2], J_group2, K_group2);  // deviations by h
  // Cholesky factor of the covariance by g
  matrix[K_group1, K_group1] L_group1 = diag_matrix([sd1_group1, sd2_group1]');
}
model {
  sigma ~ student_t(sigma_prior_df, sigma_prior_location, sigma_prior_scale);  // student_t(3, 0, 1.8)
  // Intercept ~ student_t(3, 1.2, 1.8)
  b[b_with_student_t] ~ student_t(b_student_t_df, b_student_t_location, b_student_t_scale);
  b[b_with_normal] ~ normal(b_normal_location, b_normal_scale);  // b_x ~ normal(0, 4.1)
  vector[n_reduced] residual = y_reduced - X_reduced * b;
  real squares = dot_self(residual);
  // student_t(3, 0, 4.2)
  sd1_group2 ~ student_t(sd1_group2_prior_df, sd1_group2_prior_location, sd1_group2_prior_scale);
  target += log_jacobian_joint;
  to_vector(r_group2 * L_inverse_group2') ~ std_normal();
  target += -J_group2 * sum(log(diagonal(L_group2)));
  {
    // The deviations by h
    // They change the sum of squares through their cross-products alone.
    matrix[J_group2, K_group2] right_side = to_matrix(Zty_group2 - ZtX_group2 * b, J_group2, K_group2);
    squares += group_quadratic(ZtZ_group2, r_group2) - 2 * dot_product(to_vector(right_side), to_vector(r_group2));
  }
  // student_t(3, 0, 4.2)
  sd1_group1 ~ student_t(sd1_group1_prior_df, sd1_group1_prior_location, sd1_group1_prior_scale);
  // student_t(3, 0, 4.1)
  sd2_group1 ~ student_t(sd2_group1_prior_df, sd2_group1_prior_location, sd2_group1_prior_scale);
  {
    // The deviations by g
    // They are integrated out here, and drawn exactly afterwards.
    matrix[J_group1, K_group1] right_side = to_matrix(Zty_group1 - ZtX_group1 * b -
        sparse_times(ZtZ_group2_group1_entry, ZtZ_group2_group1_column, ZtZ_group2_group1_first, ZtZ_group2_group1_next,
        to_vector(r_group2)), J_group1, K_group1);
    matrix[K_group1, K_group1] relative = L_group1 / sigma;
    matrix[J_group1, K_group1 * K_group1] factors = group_cholesky(ZtZ_group1, relative);
    squares -= dot_self(to_vector(group_forward(factors, right_side * relative)));
    target += -group_log_det(factors, K_group1);
  }
  target += -n_summed * log(sigma) - 0.5 * squares / square(sigma);
}
