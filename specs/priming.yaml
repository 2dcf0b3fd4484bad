# A two-by-two experiment within people.
data: ../data/priming.csv
formula: log(time) ~ prime * word + (1 | person)
