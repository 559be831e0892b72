from tests.support.preparing import prepare

__all__ = ["prepare"]
