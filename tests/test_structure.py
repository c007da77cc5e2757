"""The rules of docs/architecture.md that import-linter cannot check."""

import re
from typing import get_args

from support import ROOT

from trustsql.errors import Code
from trustsql.interfaces.cli import build_app
from trustsql.interfaces.warehouse import OPERATIONS

PACKAGE = ROOT / "trustsql"
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")


def subfolders(folder):
    files = [*folder.glob("*/**/*.py"), *folder.glob("*/**/*.sql")]
    return {file.relative_to(folder).parts[0] for file in files}


def test_every_error_code_is_documented():
    page = (ROOT / "docs" / "interfaces.md").read_text(encoding="utf-8")
    section = page.partition("\n## Errors\n")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == sorted(get_args(Code))


def test_the_architecture_page_gives_the_file_of_every_command():
    section = ARCHITECTURE.partition("\n## Commands\n")[2].partition("\n## ")[0]
    files = {
        command: re.findall(r"`([\w/]+\.py)`", rest)
        for command, rest in re.findall(r"^\| `(\w+)` \|(.*)$", section, re.MULTILINE)
    }
    assert files.keys() == {each.name.replace("-", "_") for each in build_app().registered_commands}
    for name, operation in OPERATIONS.items():
        module = operation.function.__module__.removeprefix("trustsql.")
        assert module.replace(".", "/") + ".py" in files[name]
        assert files[name][0].endswith(f"/{name}.py")


def test_the_paths_on_the_architecture_page_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.sql|\.toml))`", ARCHITECTURE)
    assert paths
    assert [
        each for each in paths if not ((PACKAGE / each).exists() or (ROOT / each).exists())
    ] == []


def test_sql_and_tests_mirror_the_packages():
    packages = subfolders(PACKAGE) | {"udfs"}
    assert subfolders(ROOT / "tests") == packages
    assert subfolders(ROOT / "sql") == packages - {"udfs"}
