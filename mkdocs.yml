site_name: bayeslin
site_description: Declare a linear model once; get its MLE, MAP and posterior side by side.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
extra_css: [style.css]
exclude_docs: tools/
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}
hooks: [docs/tools/hooks.py]
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.md", "*.ipynb"]
      notebook_dirs: {notebooks: notebooks}
      # The guides run here. The notebooks show their stored outputs, and the tests run them.
      execute: true
      execute_include: ["*.md"]
      allow_errors: false
      cache: false
      markdown_cell_processor: mkdocs
      custom_template: docs/tools/page.md.j2
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            extensions: [docs/tools/signatures.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - other-tools.md
  - Build a model:
      [models.md, multilevel.md, smooths.md, distributional.md, penalty.md, generative.md, dask.md]
  - Use a fit:
      [results.md, checking.md, comparing.md, explaining.md, questions.md, inference.md, saving.md]
  - Other ways in: [pymc.md, scikit-learn.md, command-line.md]
  - Learn by example:
      - lectures.md
      - notebooks/1-the-table.ipynb
      - notebooks/2-mle-map-and-full-bayes.ipynb
      - notebooks/3-outliers-and-heavy-tails.ipynb
      - notebooks/4-logistic-regression.ipynb
      - notebooks/5-ridge-lasso-and-horseshoe.ipynb
      - notebooks/6-counts-ordinal-and-survival.ipynb
      - notebooks/7-naive-bayes-against-logistic.ipynb
      - notebooks/8-arviz-and-pymc.ipynb
      - notebooks/9-partial-pooling.ipynb
      - notebooks/10-trial-to-paper.ipynb
  - Reference:
      [formulas.md, data.md, likelihoods.md, priors.md, support.md, solvers.md, posteriors.md,
       api.md, speed.md]
  - Development: [architecture.md, contributing.md]
