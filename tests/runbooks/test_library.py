import pytest

from inquest.errors import SettingsError
from inquest.faults import Fault
from inquest.runbooks import Library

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


@pytest.mark.parametrize("fault", Fault)
def test_each_fault_finds_its_familys_runbook(fault):
    page = Library().search("cart", fault)[0]
    assert page.name == fault.family
    assert page.faults == tuple(other for other in Fault if other.family == fault.family)
    steps = page.steps(name="cart", namespace="shop")
    assert len(steps) >= 3 and "{" not in str(steps) and "rollout undo" not in str(steps)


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
    assert (page.title, page.steps(name="cart", namespace="shop")) == ("Cart is down", STEPS)
    assert pages.search("cart-db", Fault.CRASH_LOOP)[0].name == "crashes"
    assert pages.search("cart", Fault.LATENCY)[0].name == "latency"


def test_plain_markdown_comes_first_only_where_it_fits(tmp_path):
    pages = library(tmp_path, "# Ledger runs out of memory\n\n* Flush the ledger's cache.\n* Raise its memory limit.\n")
    assert pages.search("ledger", Fault.OUT_OF_MEMORY)[0].steps() == [
        "Flush the ledger's cache.",
        "Raise its memory limit.",
    ]
    assert pages.search("cart", Fault.IMAGE_NOT_FOUND)[0].name == "images"
    assert pages.search("ledger", Fault.IMAGE_NOT_FOUND)[0].name == "images"


def test_a_page_named_after_a_family_replaces_it(tmp_path):
    assert library(tmp_path, "- Call us.", "dns.md").search("", Fault.DNS_FAILURE)[0].steps() == ["Call us."]


def test_a_mounted_config_map_gives_each_page_once(tmp_path):
    (tmp_path / "..data").mkdir()
    (tmp_path / "..data/ours.md").write_text("zebra")
    (tmp_path / "ours.md").symlink_to("..data/ours.md")
    assert [page.name for page in Library([tmp_path]).search("zebra")] == ["ours"]


def test_names_are_quoted_for_the_shell(tmp_path):
    assert library(tmp_path, "- echo {name}").get("ours").steps(name="a; {namespace}") == ["echo 'a; {namespace}'"]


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
