import re
from pathlib import Path

import pytest

from inquest.catalog.mechanisms import mechanisms, vocabulary
from inquest.catalog.reference import updated
from inquest.errors import SettingsError
from inquest.faults import Fault
from inquest.runbooks import Library
from inquest.runbooks.steps import PLACEHOLDERS

CART = {"name": "cart", "namespace": "shop"}
PAGE = """---
faults: [CrashLoop]
services: cart
---
# Cart is down

- Background, and no step.

## What to do

1. Page the café team.
2. Run this:
   ```
   kubectl -n {namespace} get pods -l app={name} -o 'jsonpath={.items}'
   ```
"""
STEPS = ["Page the café team.", "Run this: kubectl -n shop get pods -l app=cart -o 'jsonpath={.items}'"]


def library(folder, text, name="ours.md"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Library([folder])


@pytest.mark.parametrize(
    ("fault", "runbook"),
    sorted({*((fault, "") for fault in vocabulary()), *((m.fault, m.runbook) for m in mechanisms())}),
)
def test_each_fault_has_a_runbook_with_steps_for_it(fault, runbook):
    page = Library().search("cart", fault, runbook)[0]
    assert page.name == (runbook or vocabulary()[fault].runbook)
    page.check({name.lower() for name in vocabulary()}, None)
    steps = page.steps(CART | dict.fromkeys(PLACEHOLDERS, "x"), {fault})
    assert steps and not re.search(r"\{\w|rollout undo|\b(POD|IMAGE)\b", str(steps))


def test_the_manuals_table_is_what_the_catalog_generates():
    manual = (Path(__file__).parents[2] / "docs/faults.md").read_text()
    assert sorted(updated(manual).splitlines()) == sorted(manual.splitlines()), "Run `make docs`."


def test_braces_that_are_no_placeholder_stay_as_written(tmp_path):
    step = "Run: echo ${pod} {workload} up{job='a'} {.items}"
    assert library(tmp_path, f"- {step}").get("ours").steps(CART) == [step]


@pytest.mark.parametrize(
    ("holding", "shown"), [({"Errors"}, ["A", "C"]), ({"Latency", "rollout"}, ["C"]), ({"redis"}, ["C"]), ((), ["C"])]
)
def test_a_step_is_shown_only_where_it_applies(tmp_path, holding, shown):
    page = "- {if Errors or Latency, not rollout} A\n- B {caller.pod}\n- {if not caller.pod} C"
    assert library(tmp_path, page).get("ours").steps(CART, holding) == shown


@pytest.mark.parametrize(
    ("text", "name"),
    [("x509 certificate expired", "certificates"), ("ImagePullBackOff", "images"), ("heap leak OOMKilled", "memory")],
)
def test_pages_are_found_by_their_words(text, name):
    assert Library().search(text)[0].name == name


def test_unknown_words_find_nothing():
    assert Library().search("zebra") == []


@pytest.mark.parametrize(
    "saved",
    [PAGE, "\ufeff" + PAGE.replace("\n", "\r\n"), "\n" + PAGE.replace("faults: [CrashLoop]", "Faults: crashloop")],
)
def test_a_users_page_comes_first_for_its_fault_and_service(tmp_path, saved):
    pages = library(tmp_path, saved)
    page = pages.search("cart", Fault.CRASH_LOOP)[0]
    assert (page.title, page.steps(CART)) == ("Cart is down", STEPS)
    assert pages.search("cart-db", Fault.CRASH_LOOP)[0].name == "crashes"
    assert pages.search("cart", Fault.LATENCY)[0].name == "latency"


def test_plain_markdown_comes_first_only_where_it_fits(tmp_path):
    pages = library(tmp_path, "# Ledger runs out of memory\n\n* Flush the ledger's cache.\n* Raise its memory limit.\n")
    assert pages.search("ledger", Fault.OUT_OF_MEMORY)[0].steps(CART) == [
        "Flush the ledger's cache.",
        "Raise its memory limit.",
    ]
    assert pages.search("cart", Fault.IMAGE_NOT_FOUND)[0].name == "images"
    assert pages.search("ledger", Fault.IMAGE_NOT_FOUND)[0].name == "images"


def test_a_page_named_after_a_family_replaces_it(tmp_path):
    assert library(tmp_path, "- Call us.", "dns.md").search("", Fault.DNS_FAILURE)[0].steps(CART) == ["Call us."]


def test_a_mounted_config_map_gives_each_page_once(tmp_path):
    (tmp_path / "..data").mkdir()
    (tmp_path / "..data/ours.md").write_text("zebra")
    (tmp_path / "ours.md").symlink_to("..data/ours.md")
    assert [page.name for page in Library([tmp_path]).search("zebra")] == ["ours"]


def test_names_are_quoted_for_the_shell(tmp_path):
    assert library(tmp_path, "- echo {name}").get("ours").steps({"name": "a; {namespace}"}) == ["echo 'a; {namespace}'"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (PAGE.replace("CrashLoop", "Crash"), "'crash' is not a fault"),
        (PAGE.replace("]", ""), "line"),
        (PAGE.encode("utf-16"), "UTF-8"),
        ("x" * 2_000_000, "1 MiB"),
    ],
    ids=["fault", "yaml", "encoding", "size"],
)
def test_a_bad_page_is_refused_with_its_name_and_cause(tmp_path, saved, cause):
    with pytest.raises(SettingsError, match=rf"ours\.md.*{cause}"):
        library(tmp_path, saved)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="does not exist"):
        Library([tmp_path / "absent"])
