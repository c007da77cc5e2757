"""Writes DuckDB's SQL as Spark SQL that gives the same answers, or refuses to."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from sqlglot import exp
from sqlglot.expressions import DType as Type
from sqlglot.generators.spark import SparkGenerator

from trustsql.engines.quoting import Sql
from trustsql.engines.spark.quantiles import narrow
from trustsql.engines.templates import macros
from trustsql.errors import TrustError

READ_TIME = "trustsql_read_time"

# sqlglot's spelling of these means what DuckDB's does. Any other needs a macro in functions.sql.
_SAME_IN_SPARK = frozenset(
    {
        *("and", "or", "case", "if", "coalesce", "nullif", "exists", "greatest", "least"),
        *("abs", "sign", "sqrt", "ln", "exp", "power", "year", "month", "day"),
        *("quarter", "day_of_year", "hour", "minute"),
        *("length", "trim", "replace", "chr", "concat_ws", "md5", "substring"),
        *("starts_with", "ends_with", "contains", "regexp_like", "reverse", "left", "right"),
        "split_part",
        *("array", "struct", "explode", "generate_series", "sequence"),
        *("count", "count_if", "sum", "avg", "min", "max", "logical_and", "logical_or", "median"),
        *("percentile_disc", "variance_pop", "stddev_pop", "stddev", "stddev_samp", "arg_min"),
        *("row_number", "rank", "dense_rank", "cume_dist", "lag", "lead"),
    }
)
_NEAREST = {
    Type.UTINYINT: "SMALLINT",
    Type.USMALLINT: "INTEGER",
    Type.UINT: "BIGINT",
    **dict.fromkeys([Type.UBIGINT, Type.INT128, Type.UINT128], "DECIMAL(38, 0)"),
    **dict.fromkeys([Type.TIMESTAMP_S, Type.TIMESTAMP_MS, Type.TIMESTAMP_NS], "TIMESTAMP"),
    **dict.fromkeys([Type.ENUM, Type.UUID, Type.JSON, Type.TIME, Type.TIMETZ], "VARCHAR"),
    Type.INTERVAL: "VARCHAR",
}
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_FLOATS = {Type.DOUBLE, Type.FLOAT}
_TEXTS = {Type.TEXT, Type.VARCHAR}
_NUMBERS = exp.DataType.NUMERIC_TYPES | {Type.BOOLEAN}
_TIMES = {Type.TIMESTAMP, Type.TIMESTAMPNTZ, Type.TIMESTAMPTZ, Type.DATE}
_GIVE_TEXT = (exp.Trim, exp.Lower, exp.Upper, exp.RegexpReplace, exp.DPipe, exp.Substring)


def parse_type(sql_type: str) -> exp.DataType:
    return exp.DataType.build(str(sql_type), dialect="duckdb", udt=True)


def nearest_type(sql_type: Sql) -> Sql:
    """A DuckDB type, or the nearest one that Spark has too."""
    return Sql(_NEAREST.get(parse_type(sql_type).this, sql_type))


def struct_type(fields: Mapping[str, Sql]) -> str:
    parts = [
        exp.ColumnDef(this=exp.to_identifier(name), kind=parse_type(nearest_type(sql_type)))
        for name, sql_type in fields.items()
    ]
    return exp.DataType(this=Type.STRUCT, expressions=parts, nested=True).sql("spark")


def to_spark(
    tree: exp.Expr, types: Mapping[str, set[Type]], job_function: Callable[[int], str]
) -> str:
    """A query as Spark SQL.

    `types` maps each lower-case column name to the types that it has in the query's tables.
    `job_function` registers one of the UDF's numbered jobs with Spark, and gives its name.
    """
    return _Writer(tree, types, job_function).generate(tree, copy=False)


def _is_portable(function: str, given: list[exp.Expr]) -> bool:
    """False for a position that is 0 or negative, or a character past 255: the engines differ."""
    numbers = given if function == "chr" else given[1:]
    most = 255 if function == "chr" else math.inf
    return all(isinstance(each, exp.Literal) and 0 < float(each.name) <= most for each in numbers)


def _java_replacement(replacement: exp.Expr) -> exp.Literal:
    """DuckDB refers to a pattern's group with a backslash, and Java with a dollar sign."""
    return exp.Literal.string(re.sub(r"\\(\d)", r"$\1", replacement.name.replace("$", r"\$")))


def _refuse(what: str) -> TrustError:
    return TrustError(
        f"trustsql cannot run {what} on Spark with the meaning that it has in DuckDB. Compute it as"
        " a column of the source instead.",
        code="unsupported",
    )


class _Writer(SparkGenerator):
    def __init__(
        self, tree: exp.Expr, types: Mapping[str, set[Type]], job_function: Callable[[int], str]
    ) -> None:
        super().__init__(dialect="spark", comments=False)
        self._macros = macros("engines/spark/functions")
        self._job_function = job_function
        self._types = {name: set[Type | None](found) for name, found in types.items()}
        # Inner queries first, since the outer ones read what they name.
        for alias in reversed(list(tree.find_all(exp.Alias))):
            self._types.setdefault(alias.alias.lower(), set()).add(self._type_of(alias.this))

    def preprocess(self, expression: exp.Expr) -> exp.Expr:
        return expression  # Spark takes a nested WITH as it is, and moved ones could clash

    def sql(self, expression: Any, key: str | None = None, comment: bool = True) -> str:
        text = (
            self._corrected(expression)
            if key is None and isinstance(expression, exp.Expr)
            else None
        )
        return super().sql(expression, key, comment) if text is None else text

    def _spell(self, macro: str, *parts: Any) -> str:
        def written(part: Any) -> Any:
            return list(map(written, part)) if isinstance(part, list) else Sql(self.sql(part))

        return str(getattr(self._macros, macro)(*map(written, parts)))

    def _corrected(self, node: exp.Expr) -> str | None:
        """Spark SQL for a node that sqlglot would translate wrongly, or None for any other."""
        match node:
            case exp.Column() if node.name == "rowid" and not node.this.quoted:
                return self._spell("row_position")
            case exp.Window(this=exp.RowNumber()) if not any(
                map(node.args.get, ("partition_by", "order", "alias"))
            ):
                return self._spell("row_position")
            case exp.Window(this=exp.RowNumber()) if not node.args.get("order") and not node.alias:
                node.set("order", exp.Order(expressions=[exp.true()]))  # Spark insists on one
            case exp.Window() if node.alias and isinstance(node.parent, exp.Sub):
                return f"({self.window_sql(node)})"  # Spark reads `over w - x` as the name w-x
            case exp.DataType() if node.this in _NEAREST:
                return self.sql(parse_type(_NEAREST[node.this]))
            case exp.Cast():
                return self._cast(node)
            case exp.Bracket() if isinstance(node.expressions[0], exp.Slice | exp.Neg):
                raise _refuse(node.sql("duckdb"))
            case exp.Bracket():
                return self._spell("element", node.this, node.expressions[0])
            case exp.Literal() if node.is_number and self._is_beside_float(node):
                return self._spell("cast", node.name, parse_type("FLOAT"))
            case exp.Div():
                return self._spell("divided", exp.paren(node.left), exp.paren(node.right))
            case exp.Sub() if {self._type_of(node.left), self._type_of(node.right)} == {Type.DATE}:
                return self._spell("days_between", node.right, node.left)
            case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape):
                operator = "not " * bool(node.args.get("negate")) + node.key
                return self._spell("like", node.this, node.expression, operator)
            case exp.In(this=exp.Struct()) if query := node.args.get("query"):
                # Spark would take the fields apart, and then a NULL would match nothing.
                for row in (node.this, query.this.selects[0]):
                    row.replace(exp.Array(expressions=[row.copy()]))
            case exp.CTE():
                node.set("materialized", None)
            case exp.Join() if node.method == "ASOF":
                return self._asof(node)
            case exp.Select():
                self._zip_lists(node)
                narrow(node, self._spell)
                return self.select_sql(node)
            case exp.Star() if node.args.get("replace") or node.args.get("rename"):
                raise _refuse(node.sql("duckdb"))
            case exp.Func():
                return self._function(node)
        return None

    def _function(self, node: exp.Func) -> str | None:
        name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
        given = node.expressions if isinstance(node, exp.Anonymous) else [*node.iter_expressions()]
        match name, given:
            case "trustsql_answer", [job, row]:
                return self._spell("call", self._job_function(int(job.name)), *row.expressions)
            case "enum_code", [exp.TryCast() as cast]:
                return self._spell("position_among", cast.this, cast.to.expressions)
            case "try_strptime", [text, *_]:
                return self._read_time(node, text)
            case "datediff", [end, start, unit] if unit.name.upper() == "DAY":
                return self._spell("days_between", start, end)
            case "timezone", [zone, moment] if zone.name == "UTC":
                return self._spell("in_utc", moment)
            case (("timestamp_trunc" | "date_trunc"), _):
                return self._spell("truncated", exp.Literal.string(node.text("unit")), node.this)
            case "regexp_replace", [text, pattern, put] if re.search(r"^\^|\$$", pattern.name):
                # Spark replaces every match, and an anchored pattern has only one.
                return self._spell("call", name, text, pattern, _java_replacement(put))
            case "regexp_replace", [text, pattern, exp.Literal() as put, flags] if (
                flags.name == "g"
            ):
                return self._spell("call", name, text, pattern, _java_replacement(put))
            case "filter", [items, exp.Lambda() as test]:
                _, *place = test.expressions
                for use in list(test.this.find_all(exp.Identifier)):
                    if use in place:  # DuckDB counts from 1, and Spark from 0
                        use.replace(
                            exp.paren(exp.Add(this=exp.var(use.name), expression=exp.convert(1)))
                        )
                return self._spell("call", "filter", items, test)
            case "sum", [exp.Anonymous(name="hash") as hashed]:
                return self._spell("sum_of_hashes", hashed)
            case "typeof", [value]:
                return self._spell("call", "upper", self._spell("call", name, value))
            case "trim", [text]:
                node.set("expression", exp.Literal.string(_SPACES))
            case (("substring" | "left" | "right" | "chr"), _) if not _is_portable(name, given):
                raise _refuse(node.sql("duckdb"))
        if name in _SAME_IN_SPARK:
            return None
        if not hasattr(self._macros, name):
            raise _refuse(f"the function {name}")
        return self._spell(name, *given)

    def _cast(self, node: exp.Cast) -> str | None:
        value, wanted, given = node.this, node.to.this, self._type_of(node.this)
        is_try = isinstance(node, exp.TryCast)
        if given == wanted and given != Type.DECIMAL and not node.to.expressions:
            return self.sql(exp.paren(value))
        if wanted in _TEXTS and (given is None or given in _FLOATS):
            return self._spell("float_as_text" if given else "anything_as_text", value)
        if wanted == Type.DOUBLE and is_try and given not in _NUMBERS:
            return self._spell("text_as_number" if given in _TEXTS else "anything_as_number", value)
        if wanted == Type.DECIMAL and given in _TEXTS:
            node.set("this", exp.var(self._spell("without_underscores", value)))
        if wanted in _TIMES and is_try and given in _TEXTS:
            read: exp.Expr = exp.cast(node, Type.TIMESTAMP)
            if wanted == Type.TIMESTAMPTZ:
                read = exp.func("timezone", "'UTC'", node)
            return self._spell("cast", self._read_time(read, value), node.to)
        if wanted in exp.DataType.INTEGER_TYPES:
            if isinstance(value, exp.DPipe) and value.left.name == "0x":
                return self._spell("from_hex", value.right, node.to)
            if given not in {*exp.DataType.INTEGER_TYPES, Type.BOOLEAN}:
                return self._spell("rounded", "try_cast" if is_try else "cast", value, node.to)
        return super().sql(node)

    def _read_time(self, reading: exp.Expr, text: exp.Expr) -> str:
        """Java reads other dates than DuckDB does, so DuckDB reads them, on the workers."""
        marked = reading.transform(lambda node: exp.column("text") if node == text else node)
        return self._spell("call", READ_TIME, text, exp.Literal.string(marked.sql("duckdb")))

    def _zip_lists(self, select: exp.Select) -> None:
        """DuckDB unnests lists side by side, and Spark would cross them."""
        lists = [each for each in select.selects if isinstance(each.unalias(), exp.Explode)]
        if len(lists) > 1:
            names = [each.args["alias"] for each in lists]
            zipped = self._spell("side_by_side", [each.this.this for each in lists], names)
            lists[0].replace(exp.var(zipped))
            for each in lists[1:]:
                each.pop()

    def _is_beside_float(self, number: exp.Literal) -> bool:
        """DuckDB compares a FLOAT with 0.35 as FLOATs, and Spark as DOUBLEs."""
        test = number.parent.parent if isinstance(number.parent, exp.Neg) else number.parent
        if "e" in number.name.lower() or not isinstance(test, exp.Predicate):
            return False
        return Type.FLOAT in map(self._type_of, test.iter_expressions())

    def _asof(self, node: exp.Join) -> str:
        *equal, nearest = node.args["on"].flatten()
        return self._spell("asof_join", node.side, node.this, nearest, exp.and_(*equal))

    def _type_of(self, node: exp.Expr) -> Type | None:
        """A node's type. If it is unknown, callers write SQL that tests the type at run time."""
        match node:
            case exp.Column():
                found = self._types.get(node.name.lower(), set())
                return next(iter(found)) if len(found) == 1 else None
            case exp.Cast():
                return Type.TEXT if node.to.this in _TEXTS else Type(node.to.this)
            case (
                exp.Anonymous(name="hash")
                | exp.Coalesce(this=exp.Sum(this=exp.Anonymous(name="hash")))
            ):
                return Type.BIGINT
            case exp.Anonymous(name="enum_code"):
                return Type.INT
            case exp.Predicate():
                return Type.BOOLEAN
            case exp.Paren() | exp.Nullif():
                return self._type_of(node.this)
        return Type.TEXT if node.is_string or isinstance(node, _GIVE_TEXT) else None
