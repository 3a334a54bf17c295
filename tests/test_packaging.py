import ast
import shutil
import subprocess
import symtable
import sys
import tomllib
import zipfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]


def test_the_wheel_holds_every_source_file_under_one_name(tmp_path):
    expected = set()
    for package, folder in FOLDERS.items():
        copy = Path(shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")))
        expected |= {
            f"{package.replace('.', '/')}/{file.relative_to(copy)}" for file in copy.rglob("*") if file.is_file()
        }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_runtime_imports_only_the_standard_library():
    nodes = [node for file in (ROOT / "runtime").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {name.partition(".")[0] for name in names} - {"burnish"} <= set(sys.stdlib_module_names)


def test_the_import_contract_names_every_module_of_the_top_layer():
    modules = {
        f"burnish.{path.stem}" for path in (ROOT / "compiler").iterdir() if not path.name.startswith(("_", "py."))
    }
    assert set(PROJECT["tool"]["importlinter"]["contracts"][-1]["forbidden_modules"]) == modules


def test_no_two_modules_of_the_runtime_define_one_name():
    """An export joins them into one file."""
    names = Counter()
    for file in (ROOT / "runtime").rglob("*.py"):
        table = symtable.symtable(file.read_text(), str(file), "exec")
        names.update(it.get_name() for it in table.get_symbols() if it.is_assigned() and not it.is_imported())
    assert [name for name, count in names.items() if count > 1] == []
