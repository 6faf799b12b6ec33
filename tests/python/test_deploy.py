"""The files under deploy/, each checked by its own tool, and a real Prometheus in front of the gateway."""

import json
import os
import subprocess
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from conftest import CHECKOUT, EXAMPLES, POINTSMAN, eventually, free_port, is_open

DEPLOY = CHECKOUT / "deploy"
SECRETS = os.environ | {"API_KEY": "a", "ADMIN_KEY": "b", "OPENAI_API_KEY": "c", "STORE_URI": "s3://d/e"}


def run(*command):
    result = subprocess.run(list(map(str, command)), env=SECRETS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_alert_rules_pass_their_tests():
    run("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", CHECKOUT / "tests/python/alerts_test.yml")


def test_the_compose_file_is_valid_and_mounts_what_exists():
    services = json.loads(run("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config", "--format", "json"))[
        "services"
    ]
    mounts = [
        mount["source"]
        for service in services.values()
        for mount in service.get("volumes", [])
        if mount["type"] == "bind"
    ]
    assert len(mounts) == 5 and all(map(os.path.exists, mounts))
    assert [secret["source"] for secret in services["prometheus"]["secrets"]] == ["admin_key"]
    run(POINTSMAN, "check", "-c", DEPLOY / "compose/config/routes.yaml", "--listen", "0.0.0.0:8080")


def test_the_kubernetes_manifests_fit_the_schemas(tmp_path):
    objects = [
        each for file in sorted((DEPLOY / "kubernetes").iterdir()) for each in yaml.safe_load_all(file.read_text())
    ]
    assert len(objects) == 5
    for each in objects:
        kubernetes_validate.validate(each, "1.34", strict=True)
    (tmp_path / "routes.yaml").write_text(objects[0]["data"]["routes.yaml"])
    run(POINTSMAN, "check", "-c", tmp_path / "routes.yaml", "--listen", "0.0.0.0:8080")


def test_the_systemd_unit_is_valid(tmp_path):
    unit = tmp_path / "pointsman.service"
    unit.write_text((DEPLOY / "systemd/pointsman.service").read_text().replace("/usr/local/bin/pointsman", POINTSMAN))
    assert "pointsman.service" not in run("systemd-analyze", "verify", unit)


def test_every_dashboard_query_has_data_in_a_real_prometheus(serve, model, spawn, tmp_path):
    backend = model(lambda request: '{"route": "chat", "confidence": 1}')
    gateway = serve(f"""
server:
  admin_key: admin
  teams: {{support: {{budget: {{amount: 50, per: week}}}}}}
  api_keys: [{{name: desk, key: unused, team: support, budget: {{amount: 5, per: day}}}}]
backends: {{m: {{url: {backend.url}, price: {{input: 1, output: 2}}}}}}
tools: {{helper: {{agent: {{backend: m}}}}}}
knowledge: {{all: {{paths: {EXAMPLES}/policies/documents}}}}
routing: {{default: chat, judge: {{backend: m, when: always}}}}
routes:
- {{name: chat, backend: m}}
- {{name: tool, tools: [helper]}}
- {{name: docs, knowledge: {{source: all}}, cache: {{ttl: 1ms}}}}
""")
    port, settings = free_port(), tmp_path / "prometheus.yml"
    shipped = (
        (DEPLOY / "prometheus/prometheus.yml").read_text().replace("alerts.yml", str(DEPLOY / "prometheus/alerts.yml"))
    )
    (tmp_path / "admin_key").write_text("admin")
    shipped = shipped.replace("/run/secrets", str(tmp_path))
    settings.write_text(shipped.replace("15s", "1s").replace("pointsman:8080", gateway.origin.removeprefix("http://")))
    spawn(
        "prometheus",
        f"--config.file={settings}",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    eventually(lambda: is_open(port), "Prometheus starts")
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = {target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]}

    def has_data(query):
        try:
            with urllib.request.urlopen(
                f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(query)}"
            ) as reply:
                return any(series["value"][1] != "NaN" for series in json.load(reply)["data"]["result"])
        except urllib.error.HTTPError as error:
            assert error.code == 503, query

    def all_have_data():
        for name in ["auto", "route/tool", "route/docs"]:
            gateway.say("hotels", model=name, stream=True)
        with pytest.raises(urllib.error.HTTPError):
            gateway.fetch("/v1/chat/completions", {})
        queries.difference_update(list(filter(has_data, queries)))
        return not queries

    assert len(queries) > 10
    eventually(all_have_data, queries)


def test_the_images_user_starts_with_a_config_folder_that_it_cannot_write():
    with tempfile.TemporaryDirectory() as top:
        folder, home = Path(top, "etc"), Path(top, "home")
        folder.mkdir(), home.mkdir()
        (folder / "routes.yaml").write_text("routes: [{name: a, reply: hi}]")
        for path, mode in [(top, 0o755), (folder, 0o555), (home, 0o777)]:
            os.chmod(path, mode)
        # By its descriptor, because the folders above the binary may be closed to that user.
        with open(POINTSMAN) as binary:
            command = [f"/proc/self/fd/{binary.fileno()}", "route", "hi", "-c", folder / "routes.yaml"]
            user = 65532 if os.geteuid() == 0 else None
            done = subprocess.run(
                command,
                env={"HOME": home},
                cwd=top,
                user=user,
                pass_fds=[binary.fileno()],
                capture_output=True,
                text=True,
            )
        assert done.returncode == 0 and "store.uri" in done.stderr, done.stderr
        assert list(home.glob(".local/state/pointsman/*/examples.lance"))
