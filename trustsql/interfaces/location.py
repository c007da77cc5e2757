"""Which database to use when none is named."""

import os
from pathlib import Path
from typing import Any

from trustsql.errors import TrustError, suggestion

DEFAULT_DATABASE = "warehouse.duckdb"
DEFAULT_PROFILE = "trustsql"


def database_path(given: str | None, profile: str | None) -> str:
    """The path given, else TRUSTSQL_DB, else a dbt profile's, else the default."""
    return given or os.environ.get("TRUSTSQL_DB") or _from_profile(profile) or DEFAULT_DATABASE


def _from_profile(profile: str | None) -> str | None:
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
    # Imported here because most runs name their database.
    import jinja2.sandbox
    import yaml

    def rendered(text: Any) -> str:
        return jinja2.sandbox.SandboxedEnvironment().from_string(str(text)).render(env_var=_env_var)

    name = profile or DEFAULT_PROFILE
    try:
        profiles = yaml.safe_load(file.read_bytes()) or {}
        if name not in profiles:
            if profile is None:
                return None
            raise TrustError(
                f"'{file}' has no profile named '{name}'. {suggestion(name, profiles)}",
                code="not_found",
            )
        output = profiles[name]["outputs"][rendered(profiles[name].get("target", "default"))]
        if output["type"] != "duckdb":
            raise TrustError(
                f"The profile '{name}' in '{file}' is for {output['type']}, not duckdb.",
                code="unsupported",
            )
        return rendered(output["path"])
    except (yaml.YAMLError, jinja2.TemplateError, KeyError, TypeError, AttributeError) as error:
        raise TrustError(
            f"Cannot read the profile '{name}' in '{file}' ({type(error).__name__}: {error})."
            " It needs a `target`, and under `outputs` that target's `type: duckdb` and `path`.",
            code="malformed_file",
        ) from error


def _env_var(name: str, default: str | None = None) -> str:
    value = os.environ.get(name, default)
    if value is None:
        raise TrustError(
            f"profiles.yml needs the environment variable {name}, which is not set.",
            code="not_configured",
        )
    return value
