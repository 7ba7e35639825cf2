"""Which speaker of a user's corpus is the user, and which the agent."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Literal

from harness import DataError, Row, Speaker, label_key, listed

Part = Literal["user", "agent", "instructions", "tool", "skip"]

USERS = ("user", "seeker", "usr", "speaker", "human", "prompter", "client", "customer", "patient")
AGENTS = ("assistant", "supporter", "sys", "listener", "agent", "gpt", "bot")
MORE_AGENTS = ("ai", "model", "chatbot", "chatgpt", "counselor", "counsellor", "therapist", "doctor")
TOOLS = (
    "tool",
    "tool call",
    "tool response",
    "function",
    "function call",
    "function response",
    "observation",
    "ipython",
)
ROLES: dict[str, Part] = {
    **dict.fromkeys(USERS, "user"),
    **dict.fromkeys((*AGENTS, *MORE_AGENTS), "agent"),
    **dict.fromkeys(TOOLS, "tool"),
    "developer": "instructions",
}
SYSTEM = "system"


def other(side: str) -> Speaker:
    return "agent" if side == "user" else "user"


class Speakers:
    """The part of each row. A row whose layout settles it, such as a `prompt`, has it in its cell `part`."""

    def __init__(self, rows: Sequence[Row], mapped: Mapping[str, Part], first: Speaker | None) -> None:
        self._mapped = {label_key(name) or name: part for name, part in mapped.items()}
        self._first = first
        self._keys = {name: label_key(name) or name for name in dict.fromkeys(row.text("speaker") for row in rows)}
        self._roles = ROLES | self._mapped
        # Chat files give instructions under this name, and task-oriented corpora call the agent by it.
        parts = {self._roles.get(key) for key in self._keys.values()} | {row.cells.get("part") for row in rows}
        has_agent = "agent" in parts or (first and len(set(self._keys.values()) - {SYSTEM}) > 1)
        self._roles.setdefault(SYSTEM, "instructions" if has_agent else "agent")

    def is_mapped(self, row: Row) -> bool:
        return self._keys[row.text("speaker")] in self._mapped

    def of(self, dialogue: Sequence[Row]) -> list[Part]:
        parts: list[Part] = []
        by_order: dict[str, Part] = {}
        for row in dialogue:
            name = row.text("speaker")
            key = self._keys[name]
            part = row.cells.get("part") or self._roles.get(key)
            if not (part or name):
                raise DataError(f"{row.place} has no speaker (or role).")
            if self._first and part in (None, "user", "agent") and "part" not in row.cells and key not in self._mapped:
                part = by_order.get(key) or by_order.setdefault(key, self._next_side(dialogue, parts))
            parts.append(part or self._refuse(row))
        return parts

    def _next_side(self, dialogue: Sequence[Row], parts: Sequence[Part]) -> Part:
        assert self._first is not None
        if free := [side for side in (self._first, other(self._first)) if side not in parts]:
            return free[0]
        row = dialogue[len(parts)]
        name, names = row.text("speaker"), listed(each.text("speaker") for each in dialogue)
        raise DataError(
            f"{row.place}: '{name}' is this dialogue's third speaker, so the order of speaking gives them no part. "
            f"Name whoever is not one of its two main speakers, among {names}, with "
            "--set task.roles.NAME=skip, or give each their part with task.roles.NAME=user or task.roles.NAME=agent."
        )

    def _refuse(self, row: Row) -> Part:
        strangers = [name for name, key in self._keys.items() if name and key not in self._roles]
        flags = " ".join(f"--set {shlex.quote(f'task.roles.{name}=PART')}" for name in strangers[:4])
        raise DataError(
            f"{row.place}: the speaker '{row.text('speaker')}' is neither a user's nor an agent's usual name. "
            f"Map it with {flags}, where PART is user, agent or skip. The agent's turns are the ones predicted. "
            "If parts go by the order of speaking, set task.first_speaker=user or task.first_speaker=agent instead."
        )
