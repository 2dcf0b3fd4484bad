# Support for a proposal, in a poll that is not representative.
data: ../data/poll.csv
family: bernoulli
formula: yes ~ age + schooling + (1 | region)
