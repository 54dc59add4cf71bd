"""The errors that a user can act on."""


class EsimError(Exception):
    """Bad input or a failure of the environment. The message names the cause and what to do."""


class UnknownSettingError(EsimError):
    """A key, or a choice for one, that this release does not have."""


def brief(error: BaseException) -> str:
    """A library's error in one short line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
