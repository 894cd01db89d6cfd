"""Salted scrypt hashes of passwords."""

import hashlib
import hmac
import secrets
import unicodedata

from pydantic import BaseModel, Field

from burnish.errors import BurnishError

MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1000

_MAX_MEMORY_BYTES = 2**27


class PasswordHash(BaseModel, frozen=True, extra="forbid"):
    """A scrypt digest, with its salt and parameters. The default parameters need 16 MiB."""

    n: int = Field(2**14, ge=2, le=2**16)
    r: int = Field(8, ge=1, le=8)
    p: int = Field(5, ge=1, le=16)
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    digest: str = Field(pattern="^[0-9a-f]{64}$")

    def compute_digest(self, password: str) -> str:
        return hashlib.scrypt(
            _normalise_password(password).encode(errors="replace"),
            salt=self.salt.encode(),
            n=self.n,
            r=self.r,
            p=self.p,
            maxmem=_MAX_MEMORY_BYTES,
            dklen=32,
        ).hex()


def hash_password(password: str, **parameters: int) -> PasswordHash:
    """Validate the length of `password`, and hash it. `parameters` are scrypt's n, r and p."""
    if not (length := len(_normalise_password(password))) >= MIN_PASSWORD_LENGTH:
        raise BurnishError(
            f"the password has {length} characters, and needs at least {MIN_PASSWORD_LENGTH}"
        )
    if max(length, len(password)) > MAX_PASSWORD_LENGTH or not password.isprintable():
        raise BurnishError(
            f"the password must be one line of at most {MAX_PASSWORD_LENGTH} printable characters"
        )
    template = PasswordHash.model_validate({**parameters, "digest": "0" * 64})
    return template.model_copy(update={"digest": template.compute_digest(password)})


def verify_password(password: str, expected: PasswordHash | None) -> bool:
    """Return whether `password` matches. None, for an unknown user, takes as long to reject."""
    expected = expected or PasswordHash(digest="0" * 64)
    return hmac.compare_digest(expected.compute_digest(password), expected.digest)


def generate_password() -> str:
    """Return 80 random bits, as four groups of five hexadecimal digits."""
    digits = secrets.token_hex(10)
    return "-".join(digits[start : start + 5] for start in range(0, len(digits), 5))


def _normalise_password(password: str) -> str:
    """Keyboards encode accents differently, and pasting may add spaces."""
    return unicodedata.normalize("NFKC", password).strip()
