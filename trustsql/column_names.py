"""How the names of columns are compared."""


def name_key(name: str) -> str:
    """The form in which two names are equal, whatever their letter case and outer spaces."""
    return name.strip().casefold()
