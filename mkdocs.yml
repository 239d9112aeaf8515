site_name: fitproof
strict: true
use_directory_urls: false # The site opens from a folder, with no server.
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The theme's own fonts would be fetched at view time.
  features: [content.code.copy, navigation.sections]

extra_css: [style.css]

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
            # The estimators get their constructors at run time, where this reader cannot see them.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            # The second pattern hides methods that serve only fitproof itself.
            filters: ["!^_", "!^(blocks|document|of|tangent|leading_scores|plotted_scores)$"]
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - Which model: index.md
      - examples.md
      - commands.md
      - migrating.md
      - certificates.md
  - Regression:
      - tables.md
      - families.md
      - inference.md
      - effects.md
      - selection.md
      - validation.md
      - prediction.md
      - survival.md
      - groups.md
      - large-data.md
      - online.md
  - Other models:
      - curves.md
      - distributions.md
      - pca.md
      - clustering.md
      - networks.md
      - low-rank.md
      - ratings.md
      - denoising.md
      - phase.md
      - ecological.md
  - Optimisation:
      - problems.md
      - planning.md
      - Non-convex problems: nonconvex.md
      - solvers.md
      - estimators.md
      - cvxpy.md
  - Reference:
      - api.md
      - reports.md
      - saved-models.md
      - scalings.md
      - limits.md
      - performance.md
      - architecture.md
