import hashlib
import os
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from evenhand import DataError, load_dataset
from evenhand.datasets import DATASETS, download
from evenhand.progress import Progress

LAST = "t10k-labels-idx1-ubyte.gz"


@pytest.fixture
def mirror(grey, tmp_path, monkeypatch, reachable):
    """A loopback server that stands in for MNIST's mirrors."""
    folder, requests = grey.idx(tmp_path / "served"), []
    faults = []  # for the next requests of the last file

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, sink):
            if not (faults and self.path.endswith(LAST)):
                return super().copyfile(source, sink)
            fault = faults.pop()
            sink.write(source.read(5))
            return self.rfile.read(1) if fault == "stall" else None  # until the client hangs up

        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        reachable.append(url := f"http://127.0.0.1:{server.server_port}/")
        mnist = DATASETS["mnist"]
        md5s = {name: hashlib.md5((folder / name).read_bytes()).hexdigest() for name in mnist.md5s}
        monkeypatch.setitem(DATASETS, "mnist", replace(mnist, mirrors=(url,), md5s=md5s))
        yield SimpleNamespace(folder=folder, requests=requests, url=url, faults=faults)
        server.shutdown()


def use_mirrors(monkeypatch, *urls):
    monkeypatch.setitem(DATASETS, "mnist", replace(DATASETS["mnist"], mirrors=urls))


def test_a_data_set_is_downloaded_once(grey, mirror):
    assert grey.matches(load_dataset("mnist"))
    assert grey.matches(load_dataset("mnist"))
    assert len(mirror.requests) == 4


def test_the_next_mirror_is_tried_when_one_fails(grey, mirror, monkeypatch):
    use_mirrors(monkeypatch, f"{mirror.url}gone/", mirror.url)
    assert grey.matches(load_dataset("mnist"))


def test_a_file_with_the_wrong_checksum_is_not_kept(mirror, cache):
    (mirror.folder / LAST).write_bytes(b"half")
    with pytest.raises(DataError, match=f"{LAST} arrived with the wrong checksum"):
        load_dataset("mnist")
    assert not list(cache.rglob(f"{LAST}*"))


def test_an_interrupted_download_goes_on_from_the_file_it_reached(grey, mirror, cache):
    mirror.faults += ["cut"] * 3
    with pytest.raises(DataError, match=r"connection was cut.*5 bytes read"):
        load_dataset("mnist")
    assert not (cache / "mnist" / LAST).exists()
    assert grey.matches(load_dataset("mnist"))
    assert mirror.requests[6:] == [f"/{LAST}"]


@pytest.mark.parametrize("fault", ["stall", "cut"])
def test_a_download_that_fails_midway_is_tried_again(grey, mirror, monkeypatch, fault, capfd):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.5)
    mirror.faults.append(fault)
    assert grey.matches(load_dataset("mnist"))
    assert not mirror.faults
    assert capfd.readouterr() == ("", "")


def test_a_download_reports_its_progress(mirror, monkeypatch, capsys):
    monkeypatch.setattr("evenhand.progress.LOG_INTERVAL_SECONDS", 0)
    load_dataset("mnist", progress=Progress())
    assert capsys.readouterr().err.count(f"Downloading {LAST} 100%") == 1


@pytest.mark.skipif(os.name != "posix", reason="it reads permissions")
def test_a_download_gets_the_permissions_of_any_new_file(mirror, cache):
    load_dataset("mnist")
    assert (cache / "mnist" / LAST).stat().st_mode == (mirror.folder / LAST).stat().st_mode


@pytest.mark.parametrize("name", ["cifar100", "mnist", "fashion-mnist"])
def test_offline_one_message_says_what_to_fetch_and_where_to_put_it(cache, name):
    with pytest.raises(DataError, match="Network is unreachable") as caught:
        load_dataset(name)
    urls = [DATASETS[name].mirrors[0] + file for file in DATASETS[name].md5s]
    assert all(part in str(caught.value) for part in (*urls, str(cache / name), "--data"))


@pytest.mark.parametrize(
    ("layout", "inside"), [("idx", "mnist"), ("parquet", "mnist"), ("idx", "MNIST/raw")]
)
def test_files_put_in_the_cache_by_hand_are_used(grey, cache, layout, inside):
    getattr(grey, layout)(cache / inside)
    assert grey.matches(load_dataset("mnist"))


def test_a_copy_by_hand_is_used_beside_an_interrupted_download(grey, cache):
    (grey.idx(cache / "mnist") / LAST).unlink()
    grey.parquet(cache / "mnist")
    assert grey.matches(load_dataset("mnist"))


def test_one_mnist_in_the_cache_is_not_taken_for_the_other(grey, cache):
    grey.idx(cache / "mnist")
    with pytest.raises(DataError, match="Fashion-MNIST could not be downloaded"):
        load_dataset("fashion-mnist")


def test_a_cache_that_cannot_be_written_is_refused_with_the_fix(cache):
    cache.write_text("a file")
    with pytest.raises(DataError, match=r"cannot be saved.*EVENHAND_CACHE"):
        load_dataset("mnist")
