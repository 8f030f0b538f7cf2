"""What can be checked without a Docker engine, a cluster or Grafana."""

import json
import re
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.watching import DEPLOY, promtool

DASHBOARDS = sorted(DEPLOY.glob("grafana/dashboards/*.json"))


def test_promtool_passes_the_configurations_and_the_alerts_tests():
    promtool("check", "config", DEPLOY / "prometheus/local.yaml", DEPLOY / "prometheus/compose.yaml")
    promtool("test", "rules", DEPLOY / "prometheus/alerts.test.yaml")


@pytest.mark.parametrize("file", sorted(DEPLOY.glob("kubernetes/*.yaml")), ids=lambda file: file.stem)
def test_manifests_follow_the_strict_schema(file):
    for resource in yaml.safe_load_all(file.read_text()):
        assert kubernetes_validate.validate(resource, "1.33", strict=True)


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(*path, value)}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, part in parts for leaf in leaves(part, (*path, key))}


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_grafanas_own_model_knows_every_field_of_a_dashboard(file):
    register_default_plugins()
    written = json.loads(file.read_text())
    understood = json.loads(JSONEncoder().encode(Dashboard.from_json(written)))
    assert leaves(written) - leaves(understood) == set()

    [source] = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/prometheus.yaml").read_text())[
        "datasources"
    ]
    assert {panel["datasource"]["uid"] for panel in written["panels"]} == {source["uid"]}


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_no_query_adds_the_two_books(file):
    for panel in json.loads(file.read_text())["panels"]:
        for query in (target["expr"] for target in panel["targets"]):
            both = len(set(re.findall("bidlab_(exchange|bidder)_", query))) == 2
            assert not both or (" - " in query and "+" not in query)


def test_compose_needs_a_token_and_publishes_on_loopback_only(compose_services):
    with pytest.raises(subprocess.CalledProcessError):
        compose_services(BIDLAB_ADMIN_TOKEN="")
    services = compose_services(BIDLAB_ADMIN_TOKEN="secret").values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}


def test_the_lean_requirements_are_the_projects_own(lean_requirements):
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    assert set(lean_requirements) < set(project["dependencies"])
