# Coaching may raise scores directly, and through the hours of practice.
data: ../data/coaching.csv
formula:
  - hours ~ coached + earlier
  - score ~ hours + coached + earlier
