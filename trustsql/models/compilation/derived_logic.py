"""A derived feature's conditions and choices. A condition is 1, 0 or NULL."""

from functools import reduce

from sqlglot import exp

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.expressions import NUMBERS, Translator, Value

_COMPARISONS: dict[type, str] = {
    exp.EQ: "equals",
    exp.NEQ: "differs",
    exp.LT: "is_below",
    exp.LTE: "is_at_most",
    exp.GT: "is_above",
    exp.GTE: "is_at_least",
}


def translate_logic(translate: Translator, node: exp.Expr) -> Value | None:
    program = translate.program
    if (form := _COMPARISONS.get(type(node))) is not None:
        return translate.flag(_compared(translate, form, node.this, node.expression))
    match node:
        case exp.And() | exp.Or():
            join = program.all_of if isinstance(node, exp.And) else program.any_of
            return translate.flag(
                join([_holds(translate, node.this), _holds(translate, node.expression)])
            )
        case exp.Not():
            return translate.flag(program("is_false", _holds(translate, node.this)))
        case exp.Is(expression=exp.Null()):
            form = "is_present" if node.args.get("negate") else "is_null"
            return translate.flag(program(form, translate.tested(translate(node.this))))
        case exp.In() if node.expressions:
            tested, *members = map(
                translate.tested, translate.alike([node.this, *node.expressions])
            )
            return translate.flag(program.is_among(tested, members))
        case exp.Between() if not node.args.get("symmetric"):
            low = _compared(translate, "is_at_least", node.this, node.args["low"])
            return translate.flag(
                program.all_of(
                    [low, _compared(translate, "is_at_most", node.this, node.args["high"])]
                )
            )
        case exp.Case() | exp.If():
            return _case(translate, node)
        case exp.Nullif():
            first, second = translate.alike([node.this, node.expression])
            return Value(
                program("unless", translate.tested(first), translate.tested(second)),
                first.kind,
                first.may_be_nan,
            )
        case exp.Coalesce() | exp.Greatest() | exp.Least():
            return _among(translate, node)
    return None


def _holds(translate: Translator, node: exp.Expr) -> Sql:
    return translate.program("differs", translate.tested(translate.of(node, *NUMBERS)), 0)


def _compared(translate: Translator, form: str, *nodes: exp.Expr) -> Sql:
    values = translate.alike(list(nodes), is_ordered=form not in {"equals", "differs"})
    return translate.program(form, *map(translate.tested, values))


def _case(translate: Translator, node: exp.Expr) -> Value:
    is_case = isinstance(node, exp.Case)
    branches = node.args["ifs"] if is_case else [node]
    other = node.args.get("default" if is_case else "false") or exp.Null()
    tests = [
        _compared(translate, "equals", node.this, each.this)
        if is_case and node.this
        else _holds(translate, each.this)
        for each in branches
    ]
    results = translate.alike([*(each.args["true"] for each in branches), other])
    chosen = translate.program.choose(
        zip(tests, (each.sql for each in results), strict=False), results[-1].sql
    )
    return Value(chosen, results[0].kind, any(each.may_be_nan for each in results))


def _among(translate: Translator, node: exp.Expr) -> Value:
    """DuckDB's `least` and `greatest` pass over NULL, and put NaN above every number."""
    program, is_first = translate.program, isinstance(node, exp.Coalesce)
    values = translate.alike([node.this, *node.expressions], is_ordered=not is_first)
    is_least = isinstance(node, exp.Least)

    def pair(first: Sql, second: Sql) -> Sql:
        present = program("first_present", first, second)
        is_second = program("is_below" if is_least else "is_above", second, first)
        return present if is_first else program.choose([(is_second, second)], present)

    if is_least and program.dialect.name == "sqlite":  # whose NaN is NULL, and so never least
        chosen = reduce(pair, (each.sql for each in values))
    else:
        chosen = reduce(pair, map(translate.tested, values))
    has_constant = any(each.is_number for each in [node.this, *node.expressions])
    may_be_nan = any(each.may_be_nan for each in values) and not (is_least and has_constant)
    return Value(chosen, values[0].kind, may_be_nan)
