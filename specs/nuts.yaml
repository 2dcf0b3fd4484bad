# A chimpanzee opens nuts at a rate that rises with its strength, which grows towards an adult's.
data: ../data/nuts.csv
family: poisson
nonlinear: true
formula: opened ~ log(seconds * phi * (1 - exp(-k * age))^theta)
priors:
  phi: lognormal(0, 0.5)
  k: lognormal(-1, 0.5)
  theta: lognormal(2, 0.5)
