import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAPPED = ("conf", "flows", "schemas", "tasks")


def source_files():
    """Each file of the product, by its path in the wheel."""
    library = ROOT / "src" / "loanscore"
    for folder, base in [(library, library), *((ROOT / name, ROOT) for name in MAPPED)]:
        for path in folder.rglob("*"):
            inside = path.relative_to(base)
            is_link = base == library and inside.parts[0] in MAPPED
            if path.is_file() and "__pycache__" not in path.parts and not is_link:
                yield "loanscore" / inside


def test_setuptools_is_told_of_every_file():
    # It silently leaves out of the wheel whatever it is not told of.
    told = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packages = [Path(*name.split(".")) for name in told["packages"]]
    for path in source_files():
        if path.suffix == ".py":
            assert path.parent in packages
        else:
            inside = [path.relative_to(p) for p in packages if path.is_relative_to(p)]
            patterns = told["package-data"]["*"]
            assert any(
                fnmatch(str(i), p) and len(i.parts) == p.count("/") + 1
                for i in inside
                for p in patterns
            ), path


def test_help_imports_nothing_slow():
    script = (
        "import sys, loanscore.cli.app; assert not {'polars', 'numpy', 'prefect', 'pydantic'} & "
        "set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
