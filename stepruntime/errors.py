"""How an attempt fails."""

from fragline.errors import FraglineError


class StepError(FraglineError):
    def __init__(self, code: str, message: str, may_retry: bool = False) -> None:
        self.code = code
        self.message = message
        self.may_retry = may_retry
        super().__init__(code, message, may_retry)

    def __str__(self) -> str:
        return self.message


def internal_error(error: Exception) -> StepError:
    """Return the failure for an exception that nothing expected. The caller logs its traceback."""
    message = f"Fragline failed with {type(error).__name__}, and has logged the cause."
    return StepError("internal_error", message, may_retry=True)
