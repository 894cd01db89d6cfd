"""The roles of users."""

from enum import StrEnum


class Role(StrEnum):
    """Each role includes the rights of those before it."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    QUALITY_ENGINEER = "quality-engineer"

    @property
    def label(self) -> str:
        return self.replace("-", " ")

    def includes(self, other: Role | str) -> bool:
        roles = list(Role)
        return roles.index(self) >= roles.index(Role(other))
