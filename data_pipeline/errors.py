"""The errors that commands show as a message instead of a traceback."""

import re
from pathlib import Path


class UserError(Exception):
    """Something that the user can put right. The message names the cause and what to do."""


class NoData(UserError):
    """A file holds no rows of data at all, as opposed to rows that cannot be read."""


class WrongSetting(UserError):
    """A file does not fit one of the data settings, or leaves it open."""

    def __init__(self, message: str, setting: str) -> None:
        super().__init__(message)
        self.setting = setting


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_local(path: Path) -> None:
    """A `Path` has made gs://bucket into gs:/bucket, which would be a new local folder. One letter is a drive."""
    if url := re.match(r"([A-Za-z][\w+.-]+):(/|$)", path.as_posix()):
        raise UserError(f"{url[1]}:// is a URL, and only local folders are read and written. Mount it, or copy it.")
