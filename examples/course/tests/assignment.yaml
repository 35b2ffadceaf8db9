# Flags of `enqueue grade`. Paths are relative to this file.
time-limit: 5s
roster: ../roster.csv
column: Homework 1
adjustments: ../adjustments.yaml
label:
  course: cs101
