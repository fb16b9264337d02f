"""The names of locks. A lock is a string that starts with its kind."""

from gated.text import fold

KEY = "key:"  # The user names these, with --key.
PATH = "path:"
FLEET = "fleet:"  # A key across machines is a lock here too, so that the calls in one job can share it.
KEYS = (KEY, FLEET)
MEMBER = "member:"  # A pool's member and a simulator share a kind, so that naming one excludes the pool's user of it.
ANY_LOCK = "any:"  # This conflicts with every lock. It stands for the locks of a holder whose record cannot be read.


def key_lock(key: str) -> str:
    return KEY + fold(key)


def member_locks(members: tuple[str, ...]) -> tuple[str, ...]:
    return tuple([MEMBER + fold(member) for member in members])
