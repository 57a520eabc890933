site_name: hfsweep
site_description: Compare ways to learn disentangled representations, from one YAML file
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/site_hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the default fonts come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [orchestrator, trainer, metrics, datasets, core]
          options:
            extensions: [docs/site_hooks.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            members_order: source
            filters: ["!^_", "!^model_"]
            docstring_section_style: list

nav:
  - Home: index.md
  - tutorial.md
  - Guide:
      - specs.md
      - data.md
      - features.md
      - text.md
      - methods.md
      - metrics.md
      - shifts.md
      - reports.md
      - python.md
      - extending.md
      - mlflow.md
      - store.md
      - cluster.md
  - Results:
      - demo.md
      - study.md
      - paper.md
      - defaults.md
      - performance.md
  - Reference:
      - commands.md
      - data-formats.md
      - reference.md
      - api.md
      - details.md
      - format.md
      - architecture.md
      - changelog.md
