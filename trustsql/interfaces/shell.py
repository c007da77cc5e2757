"""The interactive SQL shell."""

from collections.abc import Callable
from contextlib import suppress

from trustsql.errors import TrustError
from trustsql.interfaces import terminal
from trustsql.interfaces.rows import Rows
from trustsql.interfaces.script import split_script
from trustsql.interfaces.warehouse import Warehouse

_QUIT = {".quit", ".exit", "quit", "exit", "\\q"}


def run_shell(warehouse: Warehouse, show: Callable[[Rows], None]) -> None:
    with suppress(ImportError):  # it gives `input` its history, but Windows has none
        import readline  # noqa: F401
    terminal.say("End each statement with a semicolon. CALL trust.* works here. Ctrl-D leaves.")
    typed = ""
    while True:
        try:
            typed += input("     ...> " if typed else "trustsql> ") + "\n"
            if typed.strip("; \n").lower() in _QUIT:
                return
            statements = split_script(typed)
            if statements and not statements[-1].is_closed:
                continue
            for rows in warehouse.each_statement(typed):
                show(rows)
        except EOFError:
            terminal.say("")
            return
        except KeyboardInterrupt:
            terminal.say("")
        except TrustError as error:
            terminal.complain("Error", str(error))
        typed = ""
