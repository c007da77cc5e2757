"""The package as users install it, run away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import customers

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
HOME = os.environ.get("HOME", "")  # pip's settings may be there


def run(*command, **environment):
    environment = os.environ | {"HOME": HOME} | environment
    finished = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture
def source_files(tmp_path):
    """The files of a copy of the working tree, which is in `repository`."""
    listed = run(
        "git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard"
    ).splitlines()
    names = [name for name in listed if os.path.lexists(ROOT / name)]
    for name in names:
        (tmp_path / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "repository" / name, follow_symlinks=False)
    return names


def require_main_job(requirement, folder):
    run(*PIP, "install", "--no-deps", "--target", folder, requirement)
    customers(300, 1).to_csv("rows.csv", index=False)
    code = """if True:
        import trustsql.sql, trustsql.udfs
        warehouse = trustsql.connect()
        warehouse.train("m", "rows.csv", "churned", algorithm="linear")
        print(warehouse.score("m", "rows.csv", "scored").row_count, trustsql.sql.__file__, trustsql.udfs.__file__)
    """
    rows, *files = run(sys.executable, "-c", code, PYTHONPATH=str(folder)).split()
    assert rows == "300"
    assert all(Path(file).is_relative_to(folder) for file in files)
    assert "Usage" in run(folder / "bin" / "trustsql", "--help", PYTHONPATH=str(folder))


def test_the_wheel_holds_every_source_file_and_runs(source_files, tmp_path):
    run(*PIP, "wheel", "--no-deps", tmp_path / "repository")
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    folders = ("trustsql/", "sql/", "udfs/", "macros/")
    sources = {name for name in source_files if name.startswith(folders)} - {"trustsql/udfs"}
    assert packed == {"trustsql/" + name.removeprefix("trustsql/") for name in sources}
    require_main_job(wheel, tmp_path / "installed")


def test_an_install_from_git_runs(source_files, tmp_path):
    git = [
        "git",
        "-C",
        tmp_path / "repository",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
    ]
    for command in (["init"], ["add", "."], ["commit", "--message=copy"]):
        run(*git, *command)
    require_main_job(f"git+{(tmp_path / 'repository').as_uri()}", tmp_path / "installed")
