"""S19: a derived variable is arithmetic over other variables, and refers only backwards."""

import re
from collections.abc import Iterator

from otdp_host.admission.findings import Finding
from otdp_host.descriptor import Descriptor

MAX_DEPTH = 32
_TOKEN = re.compile(r"(?P<name>[a-z][a-z0-9_]*)|(?P<number>[0-9]*\.[0-9]+|[0-9]+)|[^ ]")


def findings(descriptor: Descriptor) -> Iterator[Finding]:
    variables = descriptor.derived_variables or []
    last_defined = {variable.id: index for index, variable in enumerate(variables)}
    for index, variable in enumerate(variables):
        at = f"$.derived_variables[{index}]"
        if last_defined[variable.id] != index:
            yield Finding("S19", f"{at}.id", f"{variable.id} is defined again later", "rename one of them")
        try:
            names = operands(variable.expression)
        except ValueError as error:
            remedy = "use names, decimals, + - * / and parentheses"
            yield Finding("S19", f"{at}.expression", str(error), remedy)
            continue
        for name in sorted(names):
            if last_defined.get(name, -1) >= index:
                problem = f"{name} is used before it is defined"
                yield Finding("S19", f"{at}.expression", problem, "refer only to earlier variables")


def operands(expression: str) -> set[str]:
    """The names that an expression uses. Raise ValueError if it doesn't parse."""
    names, depth, wants_operand = set(), 0, True
    for token in _TOKEN.finditer(expression):
        if wants_operand and token.lastgroup:
            wants_operand = False
            if token.lastgroup == "name":
                names.add(token[0])
        elif wants_operand and token[0] == "(":
            depth += 1
            if depth > MAX_DEPTH:
                raise ValueError(f"parentheses are nested more than {MAX_DEPTH} deep")
        elif not wants_operand and token[0] == ")" and depth:
            depth -= 1
        elif token[0] in ("+-" if wants_operand else "+-*/"):
            wants_operand = True
        else:
            raise ValueError(f'unexpected "{token[0]}" at character {token.start() + 1}')
    if wants_operand or depth:
        raise ValueError("the expression ends too soon")
    if not names:
        raise ValueError("the expression uses no variable")
    return names
