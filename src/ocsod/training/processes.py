"""This process's place among those that torchrun or Accelerate has started."""

import os


def processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def leads() -> bool:
    """Whether this is the process that writes and speaks for the run."""
    return os.environ.get("RANK", "0") == "0"
