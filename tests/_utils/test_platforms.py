"""Threads, compiled code and files, as unusual machines present them."""

import os
import stat
import threading

import numba.core.caching
import pytest
from threadpoolctl import threadpool_limits

from bayeslin._utils.compiling import compiled
from bayeslin._utils.files import write_whole
from bayeslin._utils.home import provide_compile_folder
from bayeslin._utils.threads import parallel_map


@pytest.mark.parametrize("counts", [(1, 3, 2), (2, 1, 3)])
def test_the_thread_limit_is_read_at_each_call(counts):
    for count in counts:
        together = threading.Barrier(count, timeout=30)

        def meet(_, together=together):
            together.wait()
            return threading.get_ident()

        with threadpool_limits(count):
            assert len(set(parallel_map(meet, range(12)))) == count


def test_a_function_compiles_with_nowhere_to_cache(monkeypatch):
    def double(x):
        return 2 * x

    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(double)
    assert compiled()(double)(21) == 42


@pytest.mark.parametrize(("home", "moved"), [(".", False), ("absent", True)])
def test_pytensor_gets_a_folder_only_if_there_is_no_home(home, moved, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / home))
    monkeypatch.delenv("PYTENSORRC", raising=False)
    monkeypatch.setenv("PYTENSOR_FLAGS", "floatX=float32")
    provide_compile_folder()
    own, _, folder = os.environ["PYTENSOR_FLAGS"].partition(",base_compiledir=")
    assert (own, os.access(folder, os.W_OK)) == ("floatX=float32", moved)


@pytest.mark.skipif(os.name != "posix", reason="It needs POSIX modes, links and pipes.")
class TestWriting:
    @pytest.mark.parametrize("mode", [0o600, 0o664])
    def test_a_replaced_file_keeps_its_mode_and_its_link(self, mode, tmp_path):
        path, link = tmp_path / "file", tmp_path / "link"
        path.write_bytes(b"old")
        path.chmod(mode)
        link.symlink_to(path)
        write_whole(link, b"new")
        assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)
        assert link.is_symlink()

    def test_a_new_file_has_the_usual_mode(self, tmp_path):
        write_whole(tmp_path / "ours", b"")
        (tmp_path / "usual").write_bytes(b"")
        assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode

    def test_a_pipe_is_written_to_and_not_replaced(self, tmp_path):
        os.mkfifo(pipe := tmp_path / "pipe")
        reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        write_whole(pipe, b"table")
        assert (os.read(reader, 9), pipe.is_fifo()) == (b"table", True)
        os.close(reader)
