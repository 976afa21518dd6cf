# The project's own tools, so that a commit is held to the same versions as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        types_or: [python, pyi, toml]
        pass_filenames: false
