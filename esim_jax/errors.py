"""The errors that a user can act on."""


class EsimError(Exception):
    """Bad input, or a failure of the environment. The message names the cause and what to do.

    Example:
        >>> try:
        ...     esim_jax.load("/no/such/folder")
        ... except esim_jax.EsimError as error:
        ...     print(error)
        /no/such/folder is not a workdir or an exported model: no such folder
    """


class UnknownSettingError(EsimError):
    """A config key, or a choice for one, that this release does not have."""


def brief(error: BaseException) -> str:
    """Return a library's error message as one short line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    first_line = str(error).strip().partition("\n")[0]
    return first_line[:300] or type(error).__name__
