"""A backend for deepagents. It needs the extra: `pip install 'sandtrail[deepagents]'`."""

from ._backend import SandtrailBackend

__all__ = ["SandtrailBackend"]
