"""The parts of a time, from its seconds since 1970.

Engines differ in their date functions, their first day of the week and their use of the session's
zone. They agree on arithmetic.
"""

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.operators import Operators, Term
from trustsql.models.compilation.program import Program
from trustsql.udfs.graph.nodes import UnrecognisedError

DAY = 86_400.0
SECONDS = {"day": DAY, "hour": 3_600.0, "minute": 60.0, "second": 1.0}
_DAYS_BEFORE_1970 = 719_468.0  # from 1 March of the year 0


def floored(program: Program, value: Term, divisor: float) -> Sql:
    return program("floor", program("divide", value, divisor))


def _remainder(program: Program, value: Term, divisor: float) -> Sql:
    return program(
        "subtract", value, program("multiply", floored(program, value, divisor), divisor)
    )


def part_of(program: Program, part: str, seconds: Sql) -> Sql:
    operators, days = Operators(program), floored(program, seconds, DAY)
    match part:
        case "epoch":
            return seconds
        case "hour" | "minute" | "second":
            return _remainder(
                program, floored(program, seconds, SECONDS[part]), 24.0 if part == "hour" else 60.0
            )
        case "dayofweek" | "dow":
            return _remainder(program, program("add", days, 4.0), 7.0)
        case "isodow" | "dayofweek_iso":
            return program("add", _remainder(program, program("add", days, 3.0), 7.0), 1.0)

    def start_of(year: Term) -> Term:
        """The day number of 1 March. In a year that starts then, the leap day comes last."""
        leaps = [floored(program, year, each) for each in (4.0, 100.0, 400.0)]
        return operators.weighted([year, *leaps], [365.0, 1.0, -1.0, 1.0])

    number = program("add", days, _DAYS_BEFORE_1970)
    guess = floored(program, program("add", number, 2.0), 365.2425)  # the year, or the next
    from_march = operators("Sub", guess, operators("Less", number, start_of(guess)))
    day = operators("Sub", number, start_of(from_march))
    months = floored(program, operators.weighted([day, 1.0], [5.0, 2.0]), 153.0)
    is_next_year = operators("GreaterOrEqual", months, 10.0)
    year = operators("Add", from_march, is_next_year)
    month = operators.weighted([months, 1.0, is_next_year], [1.0, 3.0, -12.0])
    first = floored(program, operators.weighted([months, 1.0], [153.0, 2.0]), 5.0)
    parts = {
        "year": year,
        "quarter": floored(program, operators("Add", month, 2.0), 3.0),
        "month": month,
        "day": operators.weighted([day, first, 1.0], [1.0, -1.0, 1.0]),
        "dayofyear": operators.weighted(
            [number, start_of(operators("Sub", year, 1.0)), 1.0], [1.0, -1.0, -305.0]
        ),
    }
    if (found := parts.get({"doy": "dayofyear", "dayofmonth": "day"}.get(part, part))) is None:
        raise UnrecognisedError(f"the {part} of a date")
    return operators.sql(found)
