"""Errors whose advice the ``skfrna`` command puts in terms of its own options."""


class AdvisedError(ValueError):
    """What is wrong, and then the way out."""

    def __init__(self, finding: str, advice: str) -> None:
        super().__init__(finding, advice)
        self.advice = advice

    def __str__(self) -> str:
        return " ".join(self.args)


class FewGenesError(AdvisedError):
    """A cohort has next to none of a model's genes."""


class ScaleError(AdvisedError):
    """A cohort is on another scale than a model expects."""


class NoModuleError(AdvisedError):
    """A network has no module."""


class LostModuleError(AdvisedError):
    """A sample has too few of the genes of a module that the model needs."""
