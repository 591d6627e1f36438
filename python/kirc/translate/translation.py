"""What translating a kernel gives."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Translation:
    text: str
    name: str  # of the kernel in the text
    options: dict[str, Any]  # for `kirc.compile`; none changes a result
    variable_types: dict[str, set[str]]  # of the assignments to each of the kernel's variables

    def to_json(self) -> str:
        return json.dumps([self.text, self.name, self.options, self.variable_types], default=sorted)

    @classmethod
    def from_json(cls, stored: str) -> "Translation":
        text, name, options, variable_types = json.loads(stored)
        return cls(text, name, options, {variable: set(kinds) for variable, kinds in variable_types.items()})
