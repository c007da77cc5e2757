"""The package as users install it, run away from the checkout."""

import sys
import zipfile
from pathlib import Path

from support import PIP, copy_repository, customers, pip_install, run


def require_main_job(requirement, folder):
    pip_install(requirement, folder)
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


def test_the_wheel_holds_every_source_file_and_runs(tmp_path):
    source_files = copy_repository(tmp_path / "repository")
    run(*PIP, "wheel", "--no-deps", tmp_path / "repository")
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    folders = ("trustsql/", "sql/", "udfs/", "macros/")
    sources = {name for name in source_files if name.startswith(folders)} - {"trustsql/udfs"}
    assert packed == {"trustsql/" + name.removeprefix("trustsql/") for name in sources}
    require_main_job(wheel, tmp_path / "installed")


def test_an_install_from_git_runs(tmp_path):
    copy_repository(tmp_path / "repository")
    require_main_job(f"git+{(tmp_path / 'repository').as_uri()}", tmp_path / "installed")
