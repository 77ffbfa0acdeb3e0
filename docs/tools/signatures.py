"""A Griffe extension that makes the API reference say what the code accepts."""

import griffe


class TrueSignatures(griffe.Extension):
    """Correct what Griffe infers from the source."""

    def on_module(self, *, mod: griffe.Module, **_: object) -> None:
        """Publish the classes that a package registers by importing them."""
        if mod.path in ("bayeslin.likelihoods", "bayeslin.priors"):
            mod.exports = [name for name in mod.imports if name not in ("Likelihood", "Prior")]

    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        """Add the parameters that a likelihood's `construct` takes in place of its fields."""
        if cls.path.startswith("bayeslin.likelihoods.families.") and "links" in cls.members:
            default = cls["links"].value.elements[0]
            keyword = griffe.ParameterKind.keyword_only
            cls.parameters.add(
                griffe.Parameter("link", annotation="str", kind=keyword, default=default)
            )
        elif cls.path == "bayeslin.likelihoods.custom.Custom":
            cls["__init__"].parameters = cls["construct"].parameters
        _follow_signature(cls)

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        """Spell out a default that is a module's constant, and correct the docstring."""
        constants = {name: at for name, at in func.module.members.items() if not at.is_alias}
        for parameter in func.parameters:
            if isinstance(default := parameter.default, griffe.ExprName):
                parameter.default = getattr(constants.get(default.name), "value", default)
        _follow_signature(func)


def _follow_signature(owner: griffe.Function | griffe.Class) -> None:
    """Give each parameter its own type and default.

    Where a docstring describes several together, as in "draws, chains, seed", Griffe gives all of
    them those of the first.
    """
    for section in owner.docstring.parsed if owner.docstring else ():
        if isinstance(section, griffe.DocstringSectionParameters):
            for described in section.value:
                if described.name in owner.parameters:  # Griffe warns of any other.
                    declared = owner.parameters[described.name]
                    described.annotation, described.value = declared.annotation, declared.default
