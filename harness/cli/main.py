"""The entry point. It imports nothing slow until Ctrl-C is taken care of."""

from harness.cli.interrupts import stop, stopping_at_once


def main() -> None:
    try:
        with stopping_at_once():
            from harness.cli.commands import dispatch
        dispatch()
    except KeyboardInterrupt:
        stop()
