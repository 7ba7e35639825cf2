"""How a call can end without an answer. A back end raises these, and `asking` decides what becomes of the turn."""

from harness.core.errors import CallError, ConfigError, HarnessError


class Refused(CallError):
    """The server says that its filter blocks this prompt."""


class ServerError(CallError):
    """The server broke down on this request. Some do so on every request with a setting that they do not know."""


class Unanswered(CallError):
    """A failure that this one prompt may have caused. If a harmless prompt meets it too, `otherwise` stops the run."""

    flag = "rejected_prompt"

    def __init__(self, message: str, otherwise: HarnessError) -> None:
        super().__init__(message)
        self.otherwise = otherwise


class EmptyAnswer(Unanswered):
    """The server reported success, and sent no text."""

    flag = "empty_answer"

    def __init__(self, label: str) -> None:
        advice = "even to a harmless prompt. Finished work is saved. Run the same command again once it has recovered."
        super().__init__(f"{label} gave an empty answer.", HarnessError(f"{label} gives empty answers, {advice}"))


class TooLong(Unanswered):
    """The prompt and the longest allowed answer do not fit the model together."""

    flag = "too_long"


class RejectedSetting(ConfigError):
    """The server does not take a setting of the request, or not with that value."""

    def __init__(self, message: str, setting: str) -> None:
        super().__init__(message)
        self.setting = setting
