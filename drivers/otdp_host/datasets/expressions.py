"""The grammar of a derived variable's expression (OTDP rule S19)."""

import re

_MAX_DEPTH = 32
# The last alternative takes any other character but a space: an operator, a parenthesis or a mistake.
_TOKEN = re.compile(r"(?P<name>[a-z][a-z0-9_]*)|(?P<number>[0-9]*\.[0-9]+|[0-9]+)|[^ ]")
_PRECEDENCE = {"(": 0, "+": 1, "-": 1, "*": 2, "/": 2, "+u": 3, "-u": 3}


def postfix(expression: str) -> list[str]:
    """The tokens in postfix order: "-a * 2" gives a, -u, 2, *. Raise ValueError on bad syntax.

    A sign is written `+u` or `-u`, for unary. This is the shunting-yard algorithm.
    """
    output: list[str] = []
    pending: list[str] = []
    wants_operand = True

    def flush(precedence: int) -> None:
        """Move the pending operators that bind at least this tightly to the output."""
        while pending and _PRECEDENCE[pending[-1]] >= precedence:
            output.append(pending.pop())

    for token in _TOKEN.finditer(expression):
        text = token[0]
        is_operand = token.lastgroup is not None
        if wants_operand and is_operand:
            output.append(text)
            wants_operand = False
        elif wants_operand and text in "(+-":
            pending.append(text if text == "(" else f"{text}u")
            if pending.count("(") > _MAX_DEPTH:
                raise ValueError(f"parentheses are nested more than {_MAX_DEPTH} deep")
        elif not wants_operand and text == ")" and "(" in pending:
            flush(_PRECEDENCE["+"])  # This is every operator back to the opening parenthesis.
            pending.pop()
        elif not wants_operand and text in "+-*/":
            flush(_PRECEDENCE[text])
            pending.append(text)
            wants_operand = True
        else:
            raise ValueError(f'unexpected "{text}" at character {token.start() + 1}')
    if wants_operand or "(" in pending:
        raise ValueError("the expression ends too soon")
    if not any(token[0].isalpha() for token in output):
        raise ValueError("the expression uses no variable")
    return output + pending[::-1]


def operands(expression: str) -> list[str]:
    """The names that an expression uses, in order and once each. Raise ValueError on bad syntax."""
    return list(dict.fromkeys(token for token in postfix(expression) if token[0].isalpha()))
