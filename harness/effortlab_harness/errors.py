"""The one exception that reaches users as a message."""


class InputError(Exception):
    """Bad input; nothing was sent. The message says where, what, and what to do next."""
