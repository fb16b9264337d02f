"""Makes builds on one machine take turns."""

__version__ = "0.1.0"


class GateError(Exception):
    """An operating error. Its text is the whole message: the object, the cause and the remedy."""

    def __init__(self, message: str, status: int = 125) -> None:
        super().__init__(message)
        self.status = status
