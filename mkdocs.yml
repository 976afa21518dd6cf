# `make docs` builds the manual into site/.
site_name: effortlab
docs_dir: .pages
use_directory_urls: false
theme:
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
validation:
  links:
    not_found: warn
    anchors: warn
nav:
  - README.md
  - docs/tutorial.md
  - Bulk prompts:
      - docs/running.md
      - docs/prompts.md
      - docs/tools.md
      - docs/pipelines.md
      - docs/python.md
      - docs/comparisons.md
      - docs/cascades.md
      - docs/viewer.md
      - docs/store.md
      - docs/providers.md
      - docs/cluster.md
      - docs/simulator.md
  - Stock studies:
      - docs/data.md
      - docs/cohort-study.md
      - docs/own-study.md
      - docs/analyses.md
      - docs/forward.md
      - docs/walk-forward.md
      - docs/methods.md
      - docs/methods-walk-forward.md
  - Reference:
      - docs/commands.md
      - docs/manifest.md
      - docs/functions.md
      - docs/views.md
      - docs/glossary.md
  - The project:
      - docs/validation.md
      - docs/performance.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
