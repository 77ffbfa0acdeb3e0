"""What a fit knows of its model without the data: enough to label, describe, predict and save.

A new kind of model subclasses `Blueprint` with a `kind` of its own. A classifier then needs only
`classes`, `class_shares`, `roles`, `probabilities`, `log_density`, and `to_dict` and `restore` for
its own fields.
"""

from bayeslin.results.blueprint.base import Blueprint
from bayeslin.results.blueprint.linear import LinearBlueprint

__all__ = ["Blueprint", "LinearBlueprint"]
