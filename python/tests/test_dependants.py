"""Unmodified packages that use cuda-pathfinder, after `install()`."""

import pickle
import textwrap

import pytest
from cudascout.pathfinder import DynamicLibNotFoundError


@pytest.fixture
def installed(run):
    """Runs code that sets `result`. Returns `result` and the libraries that cudascout loaded."""

    def installed(code):
        result, loaded, modules = run(
            "dependants",
            "import sys, cudascout.pathfinder as ours; ours.install()\n"
            + textwrap.dedent(code)
            + "\nfiles = [getattr(m, '__file__', '') or '' for m in list(sys.modules.values())]"
            + "\nprint((result, list(ours._loaded), [f for f in files if 'cuda/pathfinder' in f]))",
        )
        assert modules == []
        return result, loaded

    return installed


def test_cuda_bindings_compiles_a_kernel(installed):
    ptx, loaded = installed("""
        from cuda.bindings import nvrtc
        _, program = nvrtc.nvrtcCreateProgram(b'extern "C" __global__ void k() {}', b"k", 0, [], [])
        nvrtc.nvrtcCompileProgram(program, 0, [])
        result = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
        nvrtc.nvrtcGetPTX(program, result)
    """)
    assert b".entry k(" in ptx
    assert "nvrtc" in loaded


def test_cuda_core_compiles_a_cubin(installed):
    start, loaded = installed("""
        from cuda.core import Program, ProgramOptions
        program = Program("__global__ void k() {}", "c++", ProgramOptions(arch="sm_90"))
        result = bytes(program.compile("cubin").code[:4])
    """)
    assert start == b"\x7fELF"
    assert "nvrtc" in loaded


def test_cupy_reports_its_runtime(installed):
    version, loaded = installed("import cupy; result = cupy.cuda.get_local_runtime_version()")
    assert version == 13000
    assert "cudart" in loaded


def test_a_miss_is_an_exception_of_cuda_pathfinder(installed):
    (module, pickled), _ = installed("""
        import cuda.pathfinder, pickle
        try:
            cuda.pathfinder.load_nvidia_dynamic_lib("cutensor")
        except cuda.pathfinder.DynamicLibNotFoundError as miss:
            result = type(miss).__module__, pickle.dumps(miss)
    """)
    assert module == "cuda.pathfinder"
    assert isinstance(pickle.loads(pickled), DynamicLibNotFoundError)


def test_it_works_where_nvidias_package_is_not_installed(run, real):
    code = """
        from cudascout import pathfinder as ours
        ours.install()
        ours.install()
        import sys
        sys.path.append(sys.argv[1])
        from cuda import bindings, pathfinder
        print(pathfinder is ours)
    """
    assert run("python-tools", code, *real.glob("dependants/lib/*/site-packages"))


def test_it_is_refused_once_nvidias_package_is_imported(run):
    code = """
        import cuda.pathfinder, cudascout.pathfinder
        try:
            cudascout.pathfinder.install()
        except RuntimeError as error:
            print(repr(str(error)))
    """
    assert "imported already" in run("pathfinder", code)
