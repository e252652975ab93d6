"""The real huggingface_hub, against a loopback server that answers as the Hub does."""

import hashlib
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http
from safetensors.torch import save_file
from tiny_backbones import save_timm, save_transformers

from evenhand import EvenhandWarning, Learner, SettingsError
from evenhand.extend import Style, create_backbone, rebuild_backbone
from evenhand.testing import swatches

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture(scope="module")
def commits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commits")
    save_timm(folder / OLD)
    save_transformers(folder / NEW)
    return folder


@pytest.fixture
def hub(commits, tmp_path, monkeypatch):
    """It has owner/name, and answers with each of `hub.errors` first.

    Once a file has been fetched, the branches in `hub.then` move.
    """
    hub = SimpleNamespace(refs={"main": NEW, "refs/pr/1": OLD}, errors=[], requests=[], then={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append(self.path)
            _, owner, _, _, revision, name = map(unquote, self.path.split("/"))
            commit, content, status = hub.refs.get(revision, revision), b"", 404
            if self.command == "GET":
                hub.refs |= hub.then
            if hub.errors:
                status, headers = hub.errors.pop(), {}
            elif owner != "owner":
                headers = {"X-Error-Code": "RepoNotFound"}
            elif not (commits / commit).exists():
                headers = {"X-Error-Code": "RevisionNotFound"}
            elif not (commits / commit / name).exists():
                headers = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
            else:
                status, content = 200, (commits / commit / name).read_bytes()
                headers = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": commit}
            self.send_response(status)
            for key, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            _http, "time", SimpleNamespace(**vars(time) | {"sleep": lambda _: None})
        )
        yield hub
        server.shutdown()


@pytest.mark.parametrize(("pin", "commit"), [("", NEW), ("@refs/pr/1", OLD), (f"@{OLD}", OLD)])
def test_the_commit_is_recorded_and_then_the_cache_is_enough(hub, pin, commit):
    backbone = create_backbone(f"hf:owner/name{pin}", Style())
    assert backbone.kind == {OLD: "timm", NEW: "transformers"}[commit]
    rebuilt = rebuild_backbone(backbone.structure(), backbone.preprocessing)
    assert rebuilt.structure()["origin"] == f"owner/name@{commit}"
    hub.requests.clear()
    assert create_backbone(f"hf:owner/name{pin}", Style()).origin == backbone.origin
    assert not hub.requests


def test_cached_features_do_not_depend_on_where_the_weights_came_from(hub, commits, tmp_path):
    cache, kept = tmp_path / "features", []
    for number, backbone in enumerate(["hf:owner/name@refs/pr/1", commits / OLD]):
        model = Learner(tmp_path / str(number), feature_cache=cache, progress=False)
        model.learn(swatches({0: 3, 1: 3}, 0), backbone=backbone)
        kept.append(set(cache.rglob("*")))
    assert kept[0] == kept[1] != set()


@pytest.mark.parametrize("commit", [OLD, NEW])
def test_a_folder_without_tensors_does_not_get_the_hubs(hub, commits, commit, tmp_path):
    folder = shutil.copytree(commits / commit, tmp_path / "backbone")
    save_file({}, folder / "model.safetensors")
    with pytest.raises(SettingsError, match=r"Missing: (\S+; ){3}and \d+ more\."):
        create_backbone(str(folder), Style())
    assert not hub.requests


def test_a_timm_name_takes_a_revision(hub):
    with pytest.raises(SettingsError, match=r"no model timm/test_resnet\.r160_in1k@v2 "):
        create_backbone("timm:test_resnet.r160_in1k@v2", Style(), 32)


def test_all_files_come_from_one_commit_though_the_branch_moves(hub):
    hub.then["main"] = OLD
    assert create_backbone("hf:owner/name", Style()).structure()["origin"] == f"owner/name@{NEW}"
    assert hub.refs["main"] == OLD


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_error_is_retried(hub, status):
    hub.errors += [status] * 2
    assert create_backbone("hf:owner/name", Style()).width == 16


def test_a_lasting_error_names_the_cause_and_the_fix(hub):
    hub.errors += [503] * 50
    with pytest.raises(SettingsError, match=r"503.*Check the connection"):
        create_backbone("hf:owner/name", Style())


@pytest.mark.parametrize("model", ["other/name", "owner/name@v9"])
def test_what_the_hub_lacks_is_named(hub, model):
    with pytest.raises(SettingsError, match=f"no model {model} "):
        create_backbone(f"hf:{model}", Style())


@pytest.mark.parametrize("revision", ["", "../up", "a b"])
def test_a_malformed_revision_is_refused(hub, revision):
    with pytest.raises(SettingsError, match="branch, tag or commit"):
        create_backbone(f"hf:owner/name@{revision}", Style())


def test_offline_a_cached_model_needs_no_preprocessor_file(hub, commits, tmp_path, monkeypatch):
    repository = tmp_path / "models--owner--name"
    snapshot = shutil.copytree(commits / NEW, repository / "snapshots" / NEW)
    (snapshot / "preprocessor_config.json").unlink()
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(NEW)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.warns(EvenhandWarning) as caught:
        assert create_backbone("hf:owner/name", Style()).width == 16
    assert "could not be asked" in str(caught[0].message)
    assert "ImageNet's mean" in str(caught[1].message)
    assert not hub.requests
