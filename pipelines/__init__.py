"""The KFP pipelines. `python -m pipelines` compiles them."""
