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
