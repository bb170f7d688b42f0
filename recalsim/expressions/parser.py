"""The grammar of expressions: text in, a tree of plain data out. Nothing here computes."""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache

from recalsim.errors import InputError, suggest

MAX_LENGTH = 5000
MAX_DEPTH = 100

# The fewest and the most arguments.
FUNCTIONS = {
    **dict.fromkeys(["log", "log1p", "log2", "log10", "exp", "sqrt", "abs"], (1, 1)),
    **dict.fromkeys(["floor", "ceil", "missing"], (1, 1)),
    **dict.fromkeys(["min", "max"], (2, 20)),
    "ifelse": (3, 3),
    "cut": (2, 2),
    "factor": (1, 2),
    "rcs": (1, 2),
    "fp": (2, 4),
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
DATE = re.compile(r"\d{4}-\d\d-\d\d")

_BINDING = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_BINDING |= dict.fromkeys([*COMPARISONS, "in", "not in"], 4)
_NOT, _COMPARE, _SIGN = 3, 4, 7
_SPELLINGS = {
    "**": "^", ":": "*", "×": "*", "−": "-", "=": "==", "≤": "<=", "≥": ">=", "≠": "!=",
    "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not",
}  # fmt: skip
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<sign>(?i:not\s+in|and|or|not|in)(?![\w.]) | \*\* | && | \|\| | [<>=!]=
                 | [-+*/^:()\[\],<>=&|!×−≤≥≠])
      | (?P<name>[^\W\d][\w.]* | `[^`]+`)
      | (?P<text>"(?:[^"]|"")*" | '[^']*' | “[^”]*”)
      | (?P<other>\S)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Node:
    """An operator or function with its arguments, or a "number", "name" or "text" with a value."""

    op: str
    args: tuple["Node", ...] = ()
    value: float | str | None = None
    text: str = field(default="", compare=False)
    depth: int = field(default=0, compare=False)


def name_text(name: str) -> str:
    """A column's name as an expression must spell it."""
    token = _TOKEN.fullmatch(name)
    plain = token and token.lastgroup == "name" and name.lower() not in ("true", "false")
    return name if plain else f"`{name}`"


def level_text(level: str) -> str:
    return '"' + level.replace('"', '""') + '"'


@lru_cache(maxsize=1024)  # YAML aliases can repeat a long expression thousands of times
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is over the limit of {MAX_LENGTH:,} characters.")
    parser = _Parser(text)
    root = parser.expression(0, 0)
    if parser.peek() != "end":
        raise parser.unexpected()
    return root


class _Parser:
    """Precedence climbing, with the precedence of R and Python."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at = text, list(_TOKEN.finditer(text)), 0

    def peek(self) -> str:
        if self.at == len(self.tokens):
            return "end"
        token = self.tokens[self.at]
        if token.lastgroup != "sign":
            return str(token.lastgroup)
        return _SPELLINGS.get(token[0], " ".join(token[0].lower().split()))

    def take(self, kind: str) -> bool:
        found = self.peek() == kind
        self.at += found
        return found

    def refuse(self, cause: str, remedy: str = "") -> InputError:
        shown = self.text if len(self.text) < 80 else self.text[:77] + "..."
        return InputError(f"cannot read the expression {shown!r}: {cause}.", remedy)

    def unexpected(self) -> InputError:
        if self.peek() == "end":
            return self.refuse("it ends too soon", "Check its brackets and quotes.")
        return self.refuse(
            f"{self.tokens[self.at][0][:40]!r} is out of place",
            "Write products with *, levels in quotes, and an unusual column name in `backticks`.",
        )

    def node(self, first: int, op: str, *args: Node, value: float | str | None = None) -> Node:
        depth = self.within_limit(1 + max((arg.depth for arg in args), default=0))
        text = self.text[self.tokens[first].start() : self.tokens[self.at - 1].end()]
        return Node(op, args, value, text, depth)

    def within_limit(self, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise self.refuse(f"it is nested more than {MAX_DEPTH} deep", "Split it up.")
        return depth

    def expression(self, floor: int, depth: int) -> Node:
        first, depth = self.at, self.within_limit(depth + 1)
        left, compared = self.operand(depth), None
        while (binding := _BINDING.get(op := self.peek(), 0)) > floor:
            self.at += 1
            if op in ("in", "not in"):
                left = self.node(first, "in", left, self.constants(depth))
                left = self.node(first, "not", left) if op == "not in" else left
                continue
            right = self.expression(_SIGN if op == "^" else binding, depth)
            if binding == _COMPARE and compared:  # 35 <= age < 75
                left = self.node(first, "and", left, self.node(first, op, compared, right))
            else:
                left = self.node(first, op, left, right)
            if binding == _COMPARE and compared and self.peek() in COMPARISONS:
                raise self.unexpected()
            if binding == _COMPARE and self.peek() in COMPARISONS and right.args:
                # The middle is used twice, so nesting chains would double the work each time.
                self.no_chain_in(right)
            compared = right if binding == _COMPARE else None
        return left

    def no_chain_in(self, node: Node) -> None:
        if node.op in COMPARISONS:
            raise self.refuse("a comparison stands between two others", "Join them with and.")
        for arg in node.args:
            self.no_chain_in(arg)

    def operand(self, depth: int) -> Node:
        first, kind = self.at, self.peek()
        if kind not in ("number", "text", "name", "(", "-", "+", "not"):
            raise self.unexpected()
        token = self.tokens[first][0]
        self.at += 1
        if kind == "number":
            if not math.isfinite(float(token)):
                raise self.refuse("a number is too large")
            return self.node(first, kind, value=float(token))
        if kind == "text":
            level = token[1:-1].replace('""', '"') if token[0] == '"' else token[1:-1]
            return self.node(first, kind, value=level)
        if kind == "name":
            if self.take("("):
                return self.call(first, token, depth)
            if token.lower() in ("true", "false"):
                return self.node(first, "number", value=float(token.lower() == "true"))
            return self.node(first, kind, value=token.strip("`"))
        inner = self.expression({"(": 0, "not": _NOT}.get(kind, _SIGN), depth)
        if kind == "(" and not self.take(")"):
            raise self.unexpected()
        if kind == "-" and isinstance(inner.value, float):
            return self.node(first, "number", value=-inner.value)
        return inner if kind in "(+" else self.node(first, "neg" if kind == "-" else kind, inner)

    def call(self, first: int, name: str, depth: int) -> Node:
        op = {"ln": "log"}.get(name.lower(), name.lower())
        if op not in FUNCTIONS:
            raise self.refuse(f'there is no function "{name[:40]}"', suggest(name, FUNCTIONS))
        args = [self.expression(0, depth)]
        while self.take(","):
            listed = self.peek() == "[" and op in ("cut", "factor", "rcs")
            args.append(self.constants(depth) if listed else self.expression(0, depth))
        if not self.take(")"):
            raise self.unexpected()
        fewest, most = FUNCTIONS[op]
        if not fewest <= len(args) <= most:
            count = fewest if fewest == most else f"{fewest} to {most}"
            raise self.refuse(f"{name} takes {count} argument{'s' * (most > 1)}")
        return self.node(first, op, *args)

    def constants(self, depth: int) -> Node:
        first, closing = self.at, {"[": "]", "(": ")"}.get(self.peek())
        if closing is None:
            raise self.refuse("a list is needed", 'Write it as [1, 2] or ["ex", "current"].')
        self.at += 1
        items = [self.expression(0, depth)]
        while self.take(","):
            items.append(self.expression(0, depth))
        if not self.take(closing):
            raise self.unexpected()
        if any(item.op not in ("number", "text") for item in items):
            raise self.refuse("a list holds only numbers and levels", "Put levels in quotes.")
        return self.node(first, "list", *items)
