# The manual as a site, in site/: zensical build --strict
site_name: headrace
site_description: Flink's DataStream model in Python, with no JVM
copyright: Apache-2.0. Not affiliated with Apache Flink or the Apache Software Foundation.
use_directory_urls: false  # so that the pages also open from a folder

theme:
  font: false  # the reader's own fonts, and none from another host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/generated_members.py]
            filters: ["!^_"]
            inherited_members: true  # many methods come from private base classes
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: README.md
  - Start:
      - tutorial.md
      - concepts.md
      - recipes.md
      - from-pyflink.md
      - The wrong choice: wrong-choice.md
  - Write a job:
      - functions.md
      - time-and-windows.md
      - steps.md
      - patterns.md
      - sql.md
      - state.md
      - checkpoints.md
      - Connectors:
          - Overview: connectors.md
          - files.md
          - csv.md
          - formats.md
          - kafka.md
          - postgres.md
          - mysql.md
          - change-capture.md
          - iceberg.md
      - native-tier.md
      - native-subset.md
      - typing.md
      - testing.md
      - extending.md
  - Operate it:
      - deployment.md
      - command-line.md
      - monitoring.md
      - errors.md
      - savepoints.md
      - changing-a-job.md
      - catch-up.md
      - reruns.md
      - state-backends.md
      - storage.md
      - inspecting-state.md
  - Look up:
      - configuration.md
      - sql-reference.md
      - sql-functions.md
      - compatibility.md
      - performance.md
      - architecture.md
      - sql-internals.md
      - checkpoint-format.md
  - API reference:
      - Overview: api/index.md
      - api/environment.md
      - api/streams.md
      - api/functions.md
      - api/windows.md
      - api/state.md
      - api/types.md
      - api/connectors.md
      - api/formats.md
      - api/patterns.md
      - api/table.md
      - api/testing.md
      - api/pyflink.md
