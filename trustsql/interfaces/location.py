"""Which database to use when none is named, and the profile in dbt's format that goes with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trustsql.errors import TrustError, suggestion
from trustsql.results import Row

DEFAULT_DATABASE = "warehouse.duckdb"
DEFAULT_PROFILE = "trustsql"


@dataclass
class Profile:
    """A profile's target. Each value is rendered only when it is needed."""

    name: str
    file: Path
    output: Row = field(default_factory=dict, repr=False)
    variables: set[str] = field(default_factory=set, repr=False)  # what `env_var` has given

    @property
    def path(self) -> str:
        with self.reading():
            return str(self.rendered(self.output["path"]))

    def rendered(self, value: Any) -> Any:
        import jinja2.sandbox

        if isinstance(value, dict):
            return {key: self.rendered(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.rendered(each) for each in value]
        if not isinstance(value, str):
            return value
        environment = jinja2.sandbox.SandboxedEnvironment()
        # DuckDB casts an option's text to the type that it needs.
        environment.filters |= dict.fromkeys(("as_bool", "as_number", "as_text", "as_native"), str)
        return environment.from_string(value).render(env_var=self._env_var)

    def _env_var(self, name: str, default: str | None = None) -> str:
        value = os.environ.get(name, default)
        if value is None:
            raise TrustError(
                f"profiles.yml needs the environment variable {name}, which is not set.",
                code="not_configured",
            )
        self.variables.add(str(value))
        return value

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The parsers' own messages quote the text, which may be a password."""
        import jinja2
        import yaml

        try:
            yield
        except (yaml.YAMLError, jinja2.TemplateError, KeyError, TypeError, AttributeError) as error:
            cause = type(error).__name__
            if mark := getattr(error, "problem_mark", None):
                cause += f" on line {mark.line + 1}"
            elif not isinstance(error, yaml.YAMLError | jinja2.TemplateError):
                cause += f": {error}"
            raise TrustError(
                f"Cannot read the profile '{self.name}' in '{self.file}' ({cause}). It needs"
                " a `target`, and under `outputs` that target's `type: duckdb` and `path`.",
                code="malformed_file",
            ) from None


def database_path(given: str | None, profile: str | None) -> str:
    """The path given, else TRUSTSQL_DB, else a dbt profile's, else the default."""
    if path := given or os.environ.get("TRUSTSQL_DB"):
        return path
    found = read_profile(profile)
    return (found and found.path) or DEFAULT_DATABASE


def profile_for(path: str | None, profile: str | None) -> Profile | None:
    """The profile that is named or else, if this is its database, the default one."""
    if profile:
        return read_profile(profile)
    with suppress(TrustError, OSError):  # a database that is named needs no profile
        found = read_profile(None) if path else None
        if path and found and _whole(found.path) == _whole(path):
            return found
    return None


def _whole(path: str) -> Path:
    return Path(path).expanduser().resolve()


def read_profile(profile: str | None) -> Profile | None:
    folders = [os.environ.get("DBT_PROFILES_DIR"), Path.cwd(), Path("~/.dbt").expanduser()]
    files = [Path(folder, "profiles.yml") for folder in folders if folder]
    file = next((each for each in files if each.is_file()), None)
    if file is None:
        if profile:
            raise TrustError(
                f"There is no profiles.yml here or in ~/.dbt, so no profile '{profile}'.",
                code="not_found",
            )
        return None
    import yaml  # most machines have no profile

    name = profile or DEFAULT_PROFILE
    found = Profile(name, file)
    with found.reading():
        profiles = yaml.safe_load(file.read_bytes()) or {}
        if name not in profiles:
            if profile is None:
                return None
            raise TrustError(
                f"'{file}' has no profile named '{name}'. {suggestion(name, profiles)}",
                code="not_found",
            )
        target = str(found.rendered(profiles[name].get("target", "default")))
        found.output = profiles[name]["outputs"][target]
        if found.output["type"] != "duckdb":
            raise TrustError(
                f"The profile '{name}' in '{file}' is for {found.output['type']}, not duckdb.",
                code="unsupported",
            )
    return found
