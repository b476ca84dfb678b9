# Build the manual into site/ with `mkdocs build --strict`, after `pip install ".[docs]"`.
site_name: jaxbnn
use_directory_urls: false # The site then opens from a folder too.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Home: index.md
  - Tutorials: [tutorials/table.md, tutorials/rate.md, tutorials/batch.md]
  - Guide: [fitting.md, tables.md, models.md, samplers.md, batch.md, extending.md, sweep.md, paper.md]
  - Reference: [api.md, commands.md, formats.md, CHANGELOG.md]
  - Results: [reports/README.md, measurements.md]
  - architecture.md
not_in_nav: reports/*
exclude_docs: |
  tools/
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/tools/hooks.py]
markdown_extensions: [admonition, pymdownx.highlight, pymdownx.superfences, toc: {permalink: true}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
