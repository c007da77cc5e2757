"""Starts the command line."""

import gc


def main() -> None:
    # Modules last as long as the process, so looking for garbage among them only takes time.
    gc.disable()
    from trustsql.interfaces import cli

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    try:
        cli.main()
    finally:
        gc.freeze()  # Python would otherwise look once more as it exits


if __name__ == "__main__":
    main()
