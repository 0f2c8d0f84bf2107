import copy
import os
import pickle
import subprocess
import sys

import cudascout
import pytest


@pytest.fixture
def wheels(real):
    (site,) = real.glob("wheels-13/lib/*/site-packages")
    return site


def test_a_toolkit_describes_its_parts(real):
    toolkit = cudascout.select(cuda=12, need=["cudart", "nvrtc"], python=real / "wheels-both")
    assert (toolkit.cuda, toolkit.anchor.source) == ((12, 9), "wheels")
    nvrtc = toolkit.find("lib", "libnvrtc.so")
    assert (nvrtc.name, nvrtc.version, nvrtc.borrowed) == ("nvrtc", (12, 9, 86), False)
    assert os.fspath(nvrtc) == str(nvrtc) == nvrtc.path == nvrtc.trail[-1].path
    copies = cudascout.select(python=real / "wheels-both").find_all("lib", "nvrtc")
    assert [each.cuda for each in copies] == [(13, 0), (12, 9)]
    assert toolkit.anchor in cudascout.installations(python=real / "wheels-both")
    assert "ptxas" in toolkit.anchor.components and "ptxas" in cudascout.names("tool")


def test_sys_path_is_searched_as_it_is_now(wheels, monkeypatch):
    monkeypatch.syspath_prepend(wheels)
    found = cudascout.find("header", "cudart")
    assert (found.path, found.via) == (str(wheels / "nvidia/cu13/include"), "sys.path")


def test_the_running_interpreter_beats_the_activated_one(run, real):
    code = "import cudascout; print(cudascout.select().cuda)"
    assert run("wheels-12", code, VIRTUAL_ENV=real / "wheels-13") == (12, 6)


def test_the_current_directory_is_not_searched(wheels, real, monkeypatch):
    monkeypatch.chdir(wheels)
    monkeypatch.setattr(sys, "path", ["", ".", b"bytes", 7])
    with pytest.raises(cudascout.NotFoundError):
        cudascout.select(sysroot=real / "empty")


def test_importing_searches_nothing_and_imports_nothing_else(run, real):
    code = """
        import sys
        before = set(sys.modules)
        import cudascout.pathfinder
        print(sorted(name for name in set(sys.modules) - before if "cudascout" not in name))
    """
    assert run("wheels-13", code, CUDASCOUT_TOOLKIT="/gone", CUDASCOUT_CUDA="nonsense") == []


def test_a_library_serves_ctypes_and_gives_addresses(run):
    code = """
        import ctypes, cudascout
        nvrtc = cudascout.load("nvrtc")
        major, minor = ctypes.c_int(), ctypes.c_int()
        nvrtc.cdll().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        address = ctypes.cast(nvrtc.cdll().nvrtcVersion, ctypes.c_void_p).value
        try:
            nvrtc.address("nothing")
        except OSError as error:
            print((major.value, nvrtc.address("nvrtcVersion") == address, error.message[:36]))
    """
    assert run("wheels-13", code) == (13, True, "nvrtc has no usable symbol `nothing`")


def test_the_environment_builds_and_a_child_selects_the_same(run, real, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    code = """
        import subprocess, sys, cudascout
        toolkit = cudascout.select(need="nvcc")
        env = toolkit.environ()
        subprocess.run(["nvcc", "-ptx", "k.cu"], env=env, check=True)
        ask = [sys.argv[1], "-m", "cudascout", "find", "tool", "nvcc"]
        nested = subprocess.check_output(ask, env=env, text=True).strip()
        print((env["CUDA_HOME"] == toolkit.home(), nested == toolkit.find("tool", "nvcc").path))
    """
    assert run("wheels-13", code, real / "wheels-12/bin/python") == (True, True)
    assert ".entry" in (tmp_path / "k.ptx").read_text()


def test_doctor_proves_the_toolkit_and_reports_a_fault(run):
    code = """
        import cudascout
        findings = cudascout.doctor(driver="535", cuda="13")
        print([(f.code, bool(f.fix)) for f in findings if f.severity == "error"])
    """
    assert run("wheels-13", code) == [("driver-too-old", True)]


def test_checkup_gives_the_verdict_of_the_command(run, real):
    code = """
        import json, pickle, subprocess, sys, cudascout
        checked = pickle.loads(pickle.dumps(cudascout.checkup(quick=True, gpu="V100")))
        command = [sys.executable, "-m", "cudascout", "doctor", "--quick", "--gpu=V100", "--json"]
        told = json.loads(subprocess.run(command, capture_output=True).stdout)["verdict"]
        print((checked.uses_gpu, checked.prefix, checked.verdict == told["summary"], checked.fix))
    """
    assert run("wheels-13", code) == ("no", str(real / "wheels-13"), True, "cudascout install 12.9")


def test_a_miss_carries_its_trail_through_pickling(real):
    with pytest.raises(LookupError, match="no cudnn for CUDA 13.0") as caught:
        cudascout.find("lib", "cudnn", toolkit=real / "wheels-13")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, cudascout.NotFoundError)
    assert error.help == "add it: pip install nvidia-cudnn-cu13"
    assert error.trail == caught.value.trail
    assert [step.source for step in error.trail if step.verdict == "selected"] == ["pinned"]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        (("lib", "cublass"), {}, ValueError, "did you mean `cublas`"),
        (("libb", "cublas"), {}, ValueError, "unknown kind"),
        (("lib", 5), {}, TypeError, "str"),
        (("lib", "cu\0blas"), {}, ValueError, "unknown library"),
        (("lib", "cublas"), {"cuda": "twelve"}, ValueError, "twelve"),
        (("lib", "cublas"), {"cuda": 12.10}, TypeError, "'cuda'"),
        (("lib", "cublas"), {"need": [1]}, TypeError, "'need'"),
        (("lib", "cublas"), {"toolkit": 1}, TypeError, "'toolkit'"),
        (("lib", "cublas"), {"toolkit": ""}, ValueError, "empty"),
        (("lib", "cublas"), {"toolkit": "/gone"}, LookupError, "does not exist"),
        (("lib", "cublas"), {"target": "mips-irix"}, ValueError, "mips-irix"),
        (("lib", "cublas"), {"version": "12"}, TypeError, "the options are"),
    ],
)
def test_bad_input_raises_an_ordinary_exception(arguments, options, error, words):
    with pytest.raises(error, match=words):
        cudascout.find(*arguments, **options)


def test_many_threads_load_at_once(run):
    code = """
        import threading, cudascout
        from concurrent.futures import ThreadPoolExecutor
        names = ["nvrtc", "cudart", "cublas", "cublasLt"] * 8
        together = threading.Barrier(len(names))

        def load(name):
            together.wait()
            return name, cudascout.load(name).handle

        print(len(set(ThreadPoolExecutor(len(names)).map(load, names))))
    """
    assert run("wheels-13", code) == 4


def test_other_threads_run_during_file_work(run, tmp_path):
    code = """
        import fcntl, os, threading, cudascout
        toolkit = cudascout.select()
        os.makedirs("data/homes-v1")
        with open("data/homes-v1/.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            worker = threading.Thread(target=toolkit.home)
            worker.start()
            # The worker waits for the lock. If it held the GIL, this would never return.
            worker.join(1)
            waited = worker.is_alive()
        worker.join()
        print(waited)
    """
    assert run("wheels-13", code)


def test_a_child_forked_while_threads_load_can_load(run):
    code = """
        import os, signal, threading, cudascout

        def keep_loading():
            while not done.is_set():
                cudascout.load("cudart")

        done = threading.Event()
        threads = [threading.Thread(target=keep_loading) for _ in range(4)]
        [thread.start() for thread in threads]
        statuses = set()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(5)
                os._exit(cudascout.load("nvrtc").name != "nvrtc")
            statuses.add(os.wait()[1])
        done.set()
        print(statuses)
    """
    assert run("wheels-13", code) == {0}


def test_the_module_is_the_command_and_ignores_the_current_directory(wheels, real):
    command = [sys.executable, "-m", "cudascout", "--sysroot", real / "empty", "find", "lib"]
    env = {"PYTHONPATH": os.environ["PYTHONPATH"]}
    statuses = [
        subprocess.call([*command, *rest], cwd=wheels, env=env)
        for rest in (["cudart"], ["cudart", "--python", wheels], ["nonsense"])
    ]
    assert statuses == [1, 0, 2]


def test_results_are_values_and_options_take_them_back(real):
    both = f"{real / 'wheels-both'}{os.pathsep}{real / 'wheels-13'}"
    found = cudascout.find("lib", "cudart", toolkit=both, cuda=12)
    again = cudascout.find("lib", "cudart", toolkit=both.split(os.pathsep), cuda=found.cuda)
    by_major = cudascout.find("lib", "cudart", toolkit=both, cuda=(12,))
    assert len({found, again, by_major, copy.deepcopy(found)}) == 1


def test_another_release_overrides_a_home_but_not_the_users_variable(run):
    code = """
        import os, cudascout
        os.environ.update(cudascout.select(cuda=12).environ())
        seen = [cudascout.select(cuda=cuda).cuda for cuda in (">=12", 13)]
        os.environ["CUDASCOUT_CUDA"] = "12"
        try:
            cudascout.select(cuda=13)
        except LookupError as error:
            print([*seen, error.message])
    """
    conflict = "CUDA 13 is required, but CUDASCOUT_CUDA is 12"
    assert run("wheels-both", code) == [(12, 9), (13, 0), conflict]
