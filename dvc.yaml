# The seven steps, once for each study in params.yaml. `prodrome run` is `dvc repro` with a summary.
stages:
  fingerprint:
    desc: Hash each step's installed code, so that an upgrade reruns only what it changed
    cmd: prodrome step fingerprint
    always_changed: true
    outs:
      - .prodrome/fingerprints: {cache: false, persist: true}

  validate:
    foreach: ${studies}
    do:
      desc: Find, check and label the samples
      cmd: prodrome step validate ${item}
      deps:
        - .prodrome/fingerprints/${item}-validate
        - data/${item}
      params:
        - ${item}.cohort
      outs:
        - outputs/${item}/validate

  preprocess:
    foreach: ${studies}
    do:
      desc: Preprocess each scan or stack that the store lacks
      cmd: prodrome step preprocess ${item}
      deps:
        - .prodrome/fingerprints/${item}-preprocess
        - outputs/${item}/validate
      params:
        - ${item}.preprocess
      outs:
        - outputs/${item}/preprocess

  folds:
    foreach: ${studies}
    do:
      desc: Split people into folds
      cmd: prodrome step folds ${item}
      deps:
        - .prodrome/fingerprints/${item}-folds
        - outputs/${item}/preprocess
      params:
        - seed
        - ${item}.folds
      outs:
        - outputs/${item}/folds

  relabel:
    foreach: ${studies}
    do:
      desc: Review each fold's training labels
      cmd: prodrome step relabel ${item}
      deps:
        - .prodrome/fingerprints/${item}-relabel
        - outputs/${item}/preprocess
        - outputs/${item}/folds
      params:
        - seed
        - ${item}.relabel
      outs:
        - outputs/${item}/relabel

  train:
    foreach: ${studies}
    do:
      desc: Fit each model, fold and seed that the store lacks
      cmd: prodrome step train ${item}
      deps:
        - .prodrome/fingerprints/${item}-train
        - outputs/${item}/preprocess
        - outputs/${item}/folds
        - outputs/${item}/relabel
      params:
        - seed
        - ${item}.train
      outs:
        - outputs/${item}/train

  evaluate:
    foreach: ${studies}
    do:
      desc: Score by person and write the report
      cmd: prodrome step evaluate ${item}
      deps:
        - .prodrome/fingerprints/${item}-evaluate
        - outputs/${item}/validate
        - outputs/${item}/preprocess
        - outputs/${item}/folds
        - outputs/${item}/relabel
        - outputs/${item}/train
      params:
        - profile
        - seed
        - ${item}.evaluate
      outs:
        - outputs/${item}/evaluate

  push:
    foreach: ${studies}
    do:
      desc: Register the model, and promote it if it passes the gate
      cmd: prodrome step push ${item}
      # DVC can't see the registry, so the step itself finds out whether there is anything to do.
      always_changed: true
      deps:
        - outputs/${item}/evaluate
      params:
        - ${item}.push
      outs:
        - outputs/${item}/push: {cache: false, persist: true}

metrics:
  - outputs/conversion/evaluate/metrics.json
  - outputs/staging/evaluate/metrics.json

plots:
  - outputs/conversion/evaluate/plots/roc.csv: {x: fpr, y: tpr}
  - outputs/conversion/evaluate/plots/reliability.csv: {x: predicted, y: observed}
  - outputs/staging/evaluate/plots/roc.csv: {x: fpr, y: tpr}
  - outputs/staging/evaluate/plots/reliability.csv: {x: predicted, y: observed}
