"""The package as it is installed, imported and documented, and on a processor with no vector extensions."""

import doctest
import importlib.metadata
import inspect
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gpuclust

ROOT = Path(__file__).resolve().parents[1]
_TARGET_SPECIFIC = re.compile(r"\b(x86|aarch64|arm|ppc|riscv|s390|wasm)\.\w|InlineAsm|\.asm\(")


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", gpuclust.__all__)
def test_each_public_name_has_an_example_that_runs(name):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(getattr(gpuclust, name), name, globs={}):
        runner.run(example)
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize(
    "page", ["analysis.md", "devices.md", "distances.md", "kmeans.md", "scale.md", "tables.md", "tutorial.md"]
)
def test_the_examples_in_the_manual_run(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("```", "")
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page, page, 0))
    assert outcome.attempted
    assert not outcome.failed


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_the_reference_has_each_public_name_with_its_signature_and_guide():
    public = {name: getattr(gpuclust, name) for name in gpuclust.__all__ if name != "plot"}
    public |= {f"plot.{name}": getattr(gpuclust.plot, name) for name in gpuclust.plot.__all__}
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w.]+)(.*?)` .*\]\((.+)\) \|$", page, re.MULTILINE)
    assert {name: signature for name, signature, _ in rows} == {
        name: bare_signature(function) for name, function in public.items()
    }
    for name, _, guide in rows:
        assert name.removeprefix("plot.") in (ROOT / "docs" / guide).read_text("utf-8")


def test_importing_loads_neither_numba_nor_a_gpu_library():
    run_python(
        "-c",
        "import sys; from gpuclust import *;"
        "assert not {'numba', 'llvmlite', 'cupy', 'pynvml'} & set(sys.modules)",
    )


def test_threads_may_be_the_first_to_use_each_name():
    run_python(
        "-c",
        "import gpuclust; from concurrent.futures import ThreadPoolExecutor as Pool;"
        "list(Pool(len(gpuclust.__all__)).map(lambda name: getattr(gpuclust, name), gpuclust.__all__))",
    )


def can_build_offline():
    versions = [found.version for found in importlib.metadata.distributions(name="setuptools")]
    return any(int(version.partition(".")[0]) > 70 for version in versions)


def test_a_wheel_carries_every_module_and_kernel(tmp_path):
    source = tmp_path / "source"  # a build leaves files beside its input
    for folder in ("gpuclust", "kernels"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    inside = [path.relative_to(source).as_posix() for path in source.glob("*/**/*") if path.is_file()]
    expected = {name if name.startswith("gpuclust/") else f"gpuclust/{name}" for name in inside}
    assert "gpuclust/kernels/tile.cuh" in expected

    isolation = ["--no-build-isolation"] if can_build_offline() else []
    run_python("-m", "pip", "wheel", "--no-deps", *isolation, "--wheel-dir", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("gpuclust/")} == expected


_CACHED_JOB = """
import gpuclust, numpy
from gpuclust.hierarchy.cut import peak_heights
from numba.core import event

with event.install_recorder("numba:compile") as compilations:
    peak_heights(numpy.array([[0, 1]]), numpy.ones(1))
print(gpuclust.__file__, bool(compilations.buffer))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there does XDG_CACHE_HOME name the user's cache")
def test_an_install_that_cannot_be_written_to_caches_in_the_users_folder(tmp_path):
    install = tmp_path / "install" / "gpuclust"
    shutil.copytree(ROOT / "gpuclust", install, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(install.rglob("__init__.py")):
        module.with_name("__pycache__").touch()  # unlike a permission, a file in the way also stops root
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    for compiles in (True, False):
        arguments = [sys.executable, "-c", _CACHED_JOB]
        printed = subprocess.check_output(arguments, cwd=install.parent, env=environment, text=True)
        assert printed == f"{install / '__init__.py'} {compiles}\n"


def test_the_cpu_backend_names_no_target_specific_instruction():
    assert _TARGET_SPECIFIC.search("llvm.x86.avx2.permps")
    sources = {path.name: path.read_text("utf-8") for path in (ROOT / "gpuclust/backends/cpu").rglob("*.py")}
    assert "llvm." in sources["simd.py"]
    assert not [name for name, source in sources.items() if _TARGET_SPECIFIC.search(source)]


def test_the_cpu_path_on_a_generic_processor(tmp_path):
    tests = [
        "tests/test_kmeans.py::test_a_fit_is_scikit_learns[cpu-defaults-weighted]",
        "tests/test_kmeans.py::test_tied_and_strained_tables_follow_brute_force[cpu-small_integers-float64]",
        "tests/test_kmeans.py::test_tied_and_strained_tables_follow_brute_force[cpu-offset-float64]",
        "tests/test_distances.py::test_random_shapes_offsets_and_units[cpu-3-float32]",
        "tests/test_scores.py::test_silhouettes_are_scikit_learns[cpu-euclidean]",
    ]
    environment = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    run_python("-m", "pytest", "-p", "no:cacheprovider", *tests, **environment)
