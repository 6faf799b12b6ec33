"""Secrets with no form of their own, as generators make them, under the names that programs give them."""

import base64
import random
import string
import uuid
from collections.abc import Callable

OWNERS = ["", "db", "postgres", "redis", "smtp", "admin", "app", "jwt", "session", "stripe", "oauth", "service"]
NOUNS = ["password", "secret", "secret key", "api key", "client secret", "access token", "auth token", "private key"]
ALPHANUMERIC = string.ascii_letters + string.digits


def drawn(alphabet: str, lengths: list[int]) -> str:
    return "".join(random.choices(alphabet, k=random.choice(lengths)))


VALUES: list[Callable[[], str]] = [
    lambda: drawn(ALPHANUMERIC, [20, 22, 24, 32, 40, 64]),
    lambda: drawn(string.ascii_lowercase + string.digits, [24, 32, 40]),
    lambda: drawn(ALPHANUMERIC + "!@#%^&*-_+", [20, 24, 32, 50]),
    lambda: random.randbytes(random.choice([16, 20, 32])).hex(),
    lambda: base64.b64encode(random.randbytes(random.choice([18, 24, 32]))).decode(),
    lambda: base64.urlsafe_b64encode(random.randbytes(random.choice([16, 32]))).decode().rstrip("="),
    lambda: str(uuid.UUID(bytes=random.randbytes(16), version=4)),
]
LINES = [
    "{upper}={value}",
    "export {upper}='{value}'",
    '{upper} = "{value}"',
    "  {snake}: {value}",
    '{{"{camel}": "{value}"}}',
    "const {camel} = '{value}';",
    "curl -H 'X-{header}: {value}' localhost",
    "docker run -e {upper}={value} app",
    "{dotted}={value}",
    "connect({snake}='{value}')",
]


def named_secret() -> str:
    words = f"{random.choice(OWNERS)} {random.choice(NOUNS)}".split()
    titles = [word.title() for word in words]
    return random.choice(LINES).format(
        upper="_".join(words).upper(),
        snake="_".join(words),
        dotted=".".join(words),
        camel=words[0] + "".join(titles[1:]),
        header="-".join(titles),
        value=random.choice(VALUES)(),
    )
