site_name: bayeslin
site_description: Declare a linear model once; get its MLE, MAP and posterior side by side.
theme: readthedocs
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            inherited_members: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Declaring a model:
      [formulas.md, data.md, likelihoods.md, priors.md, multilevel.md, smooths.md,
       distributional.md, support.md, generative.md]
  - Estimating: [solvers.md, penalty.md, posteriors.md, dask.md]
  - Using the result:
      [results.md, inference.md, checking.md, comparing.md, explaining.md, questions.md, saving.md]
  - Other ways in: [pymc.md, command-line.md, scikit-learn.md, other-tools.md, lectures.md]
  - Reference: [api.md, speed.md, architecture.md, contributing.md]
