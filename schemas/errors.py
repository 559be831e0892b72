"""The two kinds of error. One stops the command, and the other fails a single item."""


class OcsodError(Exception):
    """This error stops the command. The message names the file or server, the cause and what to do."""


class ItemError(Exception):
    """This error fails one photo, target or pair. `reason` is the word that the funnel counts it under."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def first_line(error: Exception) -> str:
    """Return a library's error as a clause for one of ocsod's messages."""
    return str(error).partition("\n")[0].rstrip(". ")
