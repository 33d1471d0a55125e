"""Into a clean environment and through the demo: a wheel and a git URL, with uv and with pip.
They need a package index.

`-m system` runs two pairings that have nothing in common, and `-m every_installation` all four.
"""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.every_installation,
    pytest.mark.skipif(not (shutil.which("uv") and shutil.which("git")), reason="needs uv and git"),
]

ROOT = Path(__file__).parents[1]


def output(*words, folder=None):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "PYTHON"))}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """Of the working tree as it stands, so that a change is tested before it is committed."""
    repository = tmp_path_factory.mktemp("git") / "repository"
    git = ("git", "-c", "user.name=test", "-c", "user.email=", f"--git-dir={repository}")
    output(*git, "init", "--bare")
    output(*git, f"--work-tree={ROOT}", "add", "--all", folder=ROOT)
    output(*git, f"--work-tree={ROOT}", "commit", "--message=test", folder=ROOT)
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module")
def wheel(git_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    own_pip = ("uv", "tool", "run", "--python", sys.executable, "pip")
    output(*own_pip, "wheel", "--no-deps", git_url, folder=folder)
    (built,) = folder.glob("loanscore-*.whl")
    return built


def uv(source, folder):
    output("uv", "venv", "--python", sys.executable, "clean", folder=folder)
    output("uv", "pip", "install", "--python", "clean", source, folder=folder)


def pip(source, folder):
    output(sys.executable, "-m", "venv", "clean", folder=folder)
    output(program("pip", folder), "install", "--no-compile", source, folder=folder)


def program(name, folder):
    return shutil.which(name, path=folder / "clean" / ("Scripts" if os.name == "nt" else "bin"))


USUAL = [(uv, "wheel"), (pip, "git_url")]
PAIRINGS = [
    pytest.param(*pairing, marks=[pytest.mark.system] * (pairing in USUAL))
    for pairing in product((uv, pip), ("wheel", "git_url"))
]


@pytest.mark.parametrize(("install", "source"), PAIRINGS)
def test_the_installed_demo_works_outside_the_checkout(install, source, request, tmp_path):
    install(request.getfixturevalue(source), tmp_path)
    command = program("loanscore", tmp_path)
    demo = json.loads(output(command, "demo", "--loans", "500", "--json", folder=tmp_path))
    assert demo["samples"]["development"]["auc"] > 0.6
    for stage in ("build", "validate", "monitor"):
        assert "<svg" in Path(demo[stage]["report"]).read_text("utf-8")
    output(command, "init", folder=tmp_path)
    assert "[label]" in (tmp_path / "loanscore.toml").read_text("utf-8")
    shutil.rmtree(tmp_path / "clean")
