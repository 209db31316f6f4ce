"""The one kind of error that commands show as a message instead of a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and what to do."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
