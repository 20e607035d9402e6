site_name: whywait
site_description: Why jobs wait in a shared GPU cluster, and what to change
use_directory_urls: false  # so that the built pages also open from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # The default fonts come from Google's servers.
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here: index.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/explain-my-cluster.md
      - how-to/collect-from-slurm.md
      - how-to/read-other-schedulers.md
      - how-to/try-a-change.md
      - how-to/size-a-purchase.md
      - how-to/write-a-policy.md
      - how-to/keep-reports-coming.md
      - how-to/share-a-report.md
  - Reference:
      - commands.md
      - now.md
      - Input:
          - traces.md
          - slurm.md
          - kubernetes.md
          - limits.md
      - Methods:
          - causes.md
          - policies.md
          - site-configurations.md
          - research.md
          - advice.md
      - Results:
          - web.md
          - report.md
          - sql.md
          - python.md
      - Operations:
          - unattended.md
          - monitoring.md
          - dagster.md
          - dask.md
  - Background:
      - validation.md
      - performance.md
      - architecture.md
