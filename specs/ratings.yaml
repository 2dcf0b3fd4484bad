# Ratings from 1 to 5 of two designs.
data: ../data/ratings.csv
family: cumulative
formula: rating ~ design + age
