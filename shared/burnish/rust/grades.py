"""The four corrosion grades, defined by the fraction of the area that is rust."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Grade = Literal["A", "B", "C", "D"]

CLEAN_GRADES: tuple[Grade, ...] = ("A", "B")


class GradeLimits(BaseModel):
    """The maximum rust fraction of each grade. The paper names the grades but gives no limits.

    >>> [GradeLimits().get_grade(fraction) for fraction in (0.01, 0.03, 0.2, 0.9)]
    ['A', 'B', 'C', 'D']
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    a: float = Field(default=0.01, gt=0)
    """Maximum rust area fraction of grade A."""
    b: float = 0.05
    """Maximum rust area fraction of grade B."""
    c: float = Field(default=0.5, lt=1)
    """Maximum rust area fraction of grade C; above it the grade is D."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.a < self.b < self.c:
            raise ValueError(f"the limits must increase, got {self.a:g}, {self.b:g}, {self.c:g}")
        return self

    def get_grade(self, fraction: float) -> Grade:
        if fraction <= self.b:
            return "A" if fraction <= self.a else "B"
        return "C" if fraction <= self.c else "D"


DEFAULT_LIMITS = GradeLimits()
