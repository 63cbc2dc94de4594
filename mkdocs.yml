site_name: hatfit
site_description: Linear least squares that is right to the last digit, at the speed of reading the data
use_directory_urls: false

theme:
  name: material
  font: false # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.sections, navigation.footer]

extra_css: [style.css]

exclude_docs: images/draw.py

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - gallery.md
      - coming-from.md
      - textbook.md
  - Describe a model:
      - formulas.md
      - bases.md
      - smooths.md
      - panels.md
      - noise.md
      - ridge.md
      - constraints.md
  - Fit it:
      - files.md
      - rows.md
      - groups.md
      - rolling.md
      - selection.md
      - solvers.md
  - Use a fit:
      - inference.md
      - estimands.md
      - prediction.md
      - plots.md
      - tables.md
      - saved-format.md
  - Scale up:
      - accumulator.md
      - clusters.md
      - gpus.md
  - Reference:
      - command-line.md
      - scikit-learn.md
      - api.md
      - mathematics.md
      - combinations.md
      - limits.md
      - benchmarks.md
  - Inside:
      - numerics.md
      - architecture.md
      - contributing.md
