"""A derived feature's functions of text."""

from sqlglot import exp

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.expressions import Translator, Value

_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_LONGEST_TEXT = 1 << 24


def translate_text(translate: Translator, node: exp.Expr) -> Value | None:
    program, given = translate.program, list(node.iter_expressions())

    def texts() -> list[Sql]:
        return [translate.of(each, "text").sql for each in given]

    def is_count(each: exp.Expr) -> bool:
        return isinstance(each, exp.Literal) and each.is_int and int(each.name) > 0

    match node:
        case exp.Lower() | exp.Upper():
            (text,) = texts()
            for old, new in _changed_letters(node):
                text = program("replace", text, old, new)
            return Value(program(node.key, text), "text")
        case exp.Replace():
            return Value(program(node.key, *texts()), "text")
        case exp.Trim() if len(given) == 1 and not node.args.get("position"):
            return Value(program("trim", *texts(), _SPACES), "text")
        case exp.DPipe():
            return Value(
                program(
                    "joined",
                    *(translate.as_text(translate.of(each, "text", "whole")) for each in given),
                ),
                "text",
            )
        case exp.Length():
            return Value(program("as_double", program("length", *texts())), "whole")
        case exp.Left() | exp.Substring() if all(map(is_count, given[1:])):
            counts = [1] * isinstance(node, exp.Left) + [int(each.name) for each in given[1:]]
            text = translate.of(node.this, "text").sql
            return Value(program("substring", text, *[*counts, _LONGEST_TEXT][:2]), "text")
        case exp.StartsWith() if node.expression.is_string:
            text, start = texts()
            return translate.flag(
                program("equals", program("substring", text, 1, len(node.expression.name)), start)
            )
        case exp.Contains() if node.expression.is_string and node.expression.name:
            text, part = texts()
            return translate.flag(program("differs", program("replace", text, part, ""), text))
        case exp.Like() if node.expression.is_string and "\\" not in node.expression.name:
            pattern = node.expression.name
            if program.dialect.name == "sqlite":  # whose LIKE ignores case
                swaps = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
                pattern = "".join(swaps.get(each, each) for each in pattern)
            matches = program("is_like", texts()[0], pattern)
            return translate.flag(
                program("is_false", matches) if node.args.get("negate") else matches
            )
    return None


def _changed_letters(node: exp.Expr) -> list[tuple[str, str]]:
    """The non-ASCII letters that the expression names, which an engine may leave in their case."""
    named = "".join(each.name for each in node.root().find_all(exp.Literal))
    pairs = {(each.upper(), each.lower()) for each in named if not each.isascii()}
    return sorted(
        (upper, lower) if isinstance(node, exp.Lower) else (lower, upper)
        for upper, lower in pairs
        if upper != lower and (upper.lower(), lower.upper()) == (lower, upper)
    )
