from pathlib import Path

import httpx
import pytest

from inquest.resource.crd import definition, manifest


def test_the_manifest_is_current():
    stored = Path(__file__).parents[2] / "crds" / "investigations.inquest.dev.yaml"
    assert stored.read_text() == manifest(), "run `make crds`"


def fields(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field, f"{path}.{name}")


def test_every_field_is_described_and_every_list_is_bounded():
    everything = dict(fields(definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]))
    assert ".status.causes.checks.query" in everything
    assert [path for path, field in everything.items() if "description" not in field] == [".metadata"]
    assert [path for path, field in everything.items() if field["type"] == "array" and "maxItems" not in field] == []


def test_kubectl_explains_a_field(space, tmp_path):
    # The index of schemas is dated to the second, so a copy that kubectl cached before the CRD can pass for current.
    explained = space.kubectl("explain", "investigations.spec.startedAt", f"--cache-dir={tmp_path}")
    assert "the onset is looked for before it" in " ".join(explained.split())


@pytest.mark.parametrize(
    ("created", "edit"),
    [
        ({}, {"service": "cart"}),
        ({"spec": {"service": "cart"}}, {"service": "ad"}),
        ({"spec": {"service": "cart"}}, {"symptom": "slow"}),
        ({"spec": {"service": "cart"}}, None),
    ],
)
def test_the_spec_cannot_be_changed_added_or_removed(space, created, edit):
    space.cluster.request(
        "POST",
        space.path,
        {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": "a"}, **created},
    )
    space.edit("a", labels={"team": "shop"})
    with pytest.raises(httpx.HTTPStatusError, match="spec is immutable"):
        space.cluster.request("PATCH", f"{space.path}/a", {"spec": edit})


def test_a_time_without_an_offset_is_refused(space):
    with pytest.raises(httpx.HTTPStatusError, match=r"spec\.startedAt"):
        space.create("a", startedAt="2027-01-01 01:59")
