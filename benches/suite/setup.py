"""Builds or finds the programs that rows run, and makes their inputs."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

from .model import Input
from .shell import Shell

BENCHES = Path(__file__).resolve().parent.parent
REPOSITORY = BENCHES.parent
KEPT = REPOSITORY / "target" / "bench"
EXAMPLES = ("wordcount", "max_temperature", "sessions", "join", "page_views", "pagerank")
OTHER_TARGETS = [*(f"--example={name}" for name in EXAMPLES), "--bench=inflate", "--bench=scheduler"]
ENGINES = ("duckdb", "polars")


def link(path: Path, target: Path) -> None:
    """Makes `path` a symbolic link, in place of any earlier one."""
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def build_ours() -> Path:
    """Builds mrexec, its examples and the Rust benchmarks, and returns a folder of links to them."""
    folder = KEPT / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    cargo = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    # The binary is built last and alone, so that it has no feature that only tests ask for.
    for targets in (OTHER_TARGETS, ["--bin=mrexec"]):
        built = subprocess.run(cargo + targets, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True)
        for message in map(json.loads, built.stdout.splitlines()):
            if message.get("executable"):
                link(folder / message["target"]["name"], Path(message["executable"]))
    return folder


def build_tools() -> Path:
    """Compiles the programs in tools/, and returns their folder."""
    folder = KEPT / "tools"
    folder.mkdir(parents=True, exist_ok=True)
    for source in (BENCHES / "tools").glob("*.rs"):
        program = folder / source.stem
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            subprocess.run(["rustc", "-O", "--edition=2024", "-o", program, source], check=True)
    return folder


def python_with_engines() -> Path:
    """This Python if it has DuckDB and Polars, otherwise that of a virtual environment that does."""
    if all(map(importlib.util.find_spec, ENGINES)):
        return Path(sys.executable)
    python, complete = KEPT / "venv/bin/python", KEPT / "venv/complete"
    if not complete.exists():
        subprocess.run([sys.executable, "-m", "venv", KEPT / "venv"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *ENGINES], check=True)
        complete.touch()
    return python


def base_shell(binaries: Path | None, with_peers: bool) -> Shell:
    """A shell that finds our programs by name."""
    ours = binaries.resolve() if binaries else build_ours()
    # `python3` is this interpreter, not a wrapper whose start would count as the engine's time.
    folders = [ours, ours / "examples", build_tools(), Path(sys.executable).parent, os.environ["PATH"], "/usr/sbin"]
    return Shell(REPOSITORY, os.environ).at(
        REPOSITORY,
        PATH=os.pathsep.join(map(str, folders)),
        LC_ALL="C",
        PYTHONUNBUFFERED="",
        SLOTS=len(os.sched_getaffinity(0)),
        BENCHES=BENCHES,
        PYTHON=python_with_engines() if with_peers else sys.executable,
    )


class Inputs:
    """A folder of inputs, each made when it is first asked for."""

    def __init__(self, shell: Shell, folder: Path, seed: int) -> None:
        self.shell, self.folder, self.seed = shell, folder, seed

    def get(self, wanted: Input, size: int) -> Path:
        """The path of an input of `size` bytes."""
        recipes = zlib.crc32(repr(wanted).encode())
        folder = self.folder / f"{wanted.name}-{size}-seed{self.seed}-{recipes:08x}"
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            if wanted.source:
                link(folder / "source", self.get(wanted.source, size))
            self.shell.at(folder, BYTES=size, SEED=self.seed).run(wanted.recipe)
            (folder / "complete").touch()
        return folder / "made"
