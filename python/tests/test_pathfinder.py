"""`cudascout.pathfinder`, with NVIDIA's package as the oracle."""

from pathlib import Path

import pytest

ANSWERS = Path(__file__).with_name("answers.py").read_text()


@pytest.fixture
def compare(run):
    """Asserts that our results equal cuda-pathfinder's, and returns how many of them are paths."""

    def compare(environment, **variables):
        ours = run(environment, ANSWERS, "cudascout.pathfinder", **variables)
        theirs = run(environment, ANSWERS, "cuda.pathfinder", **variables)
        assert ours == theirs
        return sum("/" in str(answer) for answer in theirs.values())

    return compare


def test_cuda_12_wheels(compare):
    assert compare("wheels-12") > 60


def test_cuda_13_wheels(compare):
    assert compare("wheels-13") > 60


@pytest.mark.full
def test_conda(compare, real):
    assert compare("pathfinder", CONDA_PREFIX=real / "conda-12") > 20


@pytest.mark.full
def test_a_toolkit_in_cuda_path(compare, real, tmp_path):
    toolkit, conda = tmp_path / "cuda", real / "conda-12"
    (toolkit / "extras/CUPTI").mkdir(parents=True)
    target = "targets/x86_64-linux"
    folders = {"bin": "bin", "nvvm": "nvvm", "include": f"{target}/include"}
    folders |= dict.fromkeys(["lib64", "extras/CUPTI/lib64"], f"{target}/lib")
    for name, folder in folders.items():
        (toolkit / name).symlink_to(conda / folder)
    assert compare("pathfinder", CUDA_PATH=toolkit) > 20


def test_an_empty_machine(compare):
    compare("pathfinder")


def test_every_public_name_has_the_same_shape(run):
    code = """
        import importlib, inspect, sys
        module = importlib.import_module(sys.argv[1])

        def shape(value):
            if isinstance(value, type) and issubclass(value, Exception):
                return [kind.__name__ for kind in value.__mro__]
            if callable(value):
                parameters = inspect.signature(value).parameters.values()
                return [(p.name, p.kind.name, repr(p.default)) for p in parameters]
            return repr(value)

        public = {n: v for n, v in vars(module).items() if n[0] != "_" and not inspect.ismodule(v)}
        names = set(getattr(module, "__all__", public)) - {"install"}
        print({name: shape(getattr(module, name)) for name in names})
    """
    theirs = run("pathfinder", code, "cuda.pathfinder")
    assert run("pathfinder", code, "cudascout.pathfinder") == theirs
    assert len(theirs) == 24


@pytest.mark.parametrize("module", ["cuda.pathfinder", "cudascout.pathfinder"])
def test_results_behave_alike(run, real, module):
    code = """
        import ctypes, importlib, pickle, sys, warnings
        p = importlib.import_module(sys.argv[1])
        ctypes.CDLL(sys.argv[2])
        cudart, archive = p.load_nvidia_dynamic_lib("cudart"), p.locate_static_lib("cudadevrt")
        seen = [cudart.was_already_loaded_from_elsewhere, cudart.found_via]
        cudart.found_via = "system-search"
        seen += [p.load_nvidia_dynamic_lib("cudart").found_via]
        seen += [len({archive, pickle.loads(pickle.dumps(archive))}), repr(archive)[:34]]
        try:
            archive.name = "another"
        except AttributeError:
            seen += ["frozen"]
        with warnings.catch_warnings(record=True) as caught:
            seen += [p.get_cuda_path_or_home(), caught[0].category.__name__]
        print(seen)
    """
    (cudart,) = real.glob("wheels-13/lib/*/site-packages/nvidia/cu13/lib/libcudart.so.13")
    assert run("wheels-13", code, module, cudart, CUDA_PATH="/one", CUDA_HOME="/two") == [
        *[True, "was-already-loaded-from-elsewhere", "system-search"],
        *[1, "LocatedStaticLib(name='cudadevrt',", "frozen", "/one", "UserWarning"],
    ]


def test_headers_follow_the_major_that_is_loaded(run, real):
    code = """
        import ctypes, sys
        from cudascout import pathfinder
        ctypes.CDLL(sys.argv[1])
        print(repr(pathfinder.find_nvidia_header_directory("cudart")))
    """
    (cudart,) = real.glob("wheels-both/lib/*/site-packages/nvidia/cuda_runtime/lib/libcudart*.12")
    assert run("wheels-both", code, cudart).endswith("nvidia/cuda_runtime/include")
