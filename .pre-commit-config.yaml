# The hooks use the locked tools in .venv, so they agree with CI. Run `make install` first.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: format, name: format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^src/
        pass_filenames: false
      - id: imports
        name: imports run down only
        entry: .venv/bin/lint-imports
        language: system
        files: ^src/
        pass_filenames: false
