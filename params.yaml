format: 1
studies:
- conversion
- staging
profile: default
demo: true
seed: 0
conversion:
  cohort: {}
  preprocess: {}
  folds: {}
  relabel: {}
  train: {}
  evaluate: {}
  push: {}
staging:
  cohort: {}
  preprocess: {}
  folds: {}
  relabel: {}
  train: {}
  evaluate: {}
  push: {}
