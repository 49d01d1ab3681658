import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inquest.errors import SettingsError
from inquest.settings import Settings, load
from inquest.settings.base import format_duration, parse_duration
from inquest.settings.loading import leaves, variable
from inquest.settings.reference import refreshed

PAGE = Path(__file__).parents[2] / "docs/settings.md"
CLEAN = "prometheus:\n  url: http://p:9090\n  basic_auth:\n    username: me\nproof:\n  wait: 300\n"


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("INQUEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)

    def loaded(text=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        if text is None:
            return load()
        Path("s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(Path("s.yaml"))

    return loaded


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("basic_auth", "basicAuth"),
        CLEAN.replace("basic_auth", "basic-auth").replace("url", "URL"),
        CLEAN.replace("300", "5m"),
        CLEAN.replace("300", "'300s'"),
        CLEAN.replace("300", "4m60s"),
        CLEAN.replace("9090", "9090/"),
        f"---\n# ours\n{CLEAN}loki:\njaeger:\n  url: null\n---\n",
        '{"prometheus": {"url": "http://p:9090", "basicAuth": {"username": "me"}}, "proof": {"wait": 300}}',
    ],
)
def test_a_file_as_people_type_it_gives_the_same_settings(loaded, typed):
    got = loaded(typed)
    assert got == loaded(CLEAN)
    assert (got.prometheus.url, got.prometheus.basic_auth.username, got.proof.wait) == ("http://p:9090", "me", 300)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_gives_the_defaults(loaded, text):
    assert loaded(text) == Settings()


def test_variables_override_the_file_key_by_key(loaded):
    got = loaded(
        CLEAN.replace("basic_auth", "basicAuth"),
        INQUEST_PROMETHEUS__BASIC_AUTH__PASSWORD="hunter2\n",
        INQUEST_PROOF__WAIT="1m",
        INQUEST_PROMETHEUS__URL="",
    )
    assert (got.prometheus.url, got.prometheus.basic_auth.username, got.proof.wait) == ("http://p:9090", "me", 60)
    assert got.prometheus.basic_auth.password.get_secret_value() == "hunter2"


def test_a_variable_may_name_the_file(loaded):
    Path("named.yaml").write_text(CLEAN)
    assert loaded(INQUEST_CONFIG="named.yaml").proof.wait == 300
    assert loaded("proof: {wait: 1}").proof.wait == 1


@pytest.mark.parametrize("text", ["a,b", "a, b,", '["a", "b"]'])
def test_lists_in_variables(loaded, text):
    assert loaded(INQUEST_OPERATOR__NAMESPACES=text).operator.namespaces == ["a", "b"]


def test_maps_in_variables(loaded):
    got = loaded(INQUEST_NOTIFY__ONCALL__URL="https://h/x", INQUEST_NOTIFY__ONCALL__NAMESPACES="a,b")
    assert got.notify["oncall"].namespaces == ["a", "b"]
    assert loaded(INQUEST_LINKS='{"shop": ["db"]}').links == {"shop": ["db"]}


def test_text_stays_text_and_free_options_keep_their_types(loaded):
    got = loaded("webhook: {token: 0123}\nloki: {tenant: no}\nmodel: {options: {top_p: 0.5, user: '7', x: [true]}}")
    assert (got.webhook.token.get_secret_value(), got.loki.tenant) == ("0123", "no")
    assert got.model.options == {"top_p": 0.5, "user": "7", "x": [True]}


def test_the_variables_that_kubernetes_injects_for_services_are_ignored(loaded):
    links = {}
    for service in ("INQUEST", "INQUEST_WEBHOOK", "INQUEST_MODEL"):
        links |= {
            f"{service}_SERVICE_HOST": "10.0.0.1",
            f"{service}_SERVICE_PORT": "8080",
            f"{service}_SERVICE_PORT_HTTP_ALERTS": "8080",
            f"{service}_PORT": "tcp://10.0.0.1:8080",
            f"{service}_PORT_8080_TCP": "tcp://10.0.0.1:8080",
            f"{service}_PORT_8080_TCP_ADDR": "10.0.0.1",
            f"{service}_PORT_8080_TCP_PORT": "8080",
            f"{service}_PORT_8080_TCP_PROTO": "tcp",
        }
    assert loaded(**links) == Settings()


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("INQUEST_PROMETHEUS_URL", "INQUEST_PROMETHEUS__URL"),
        ("INQUEST_PROMETEUS__URL", "INQUEST_PROMETHEUS__URL"),
        ("INQUEST_PROMETHEUS__ULR", "INQUEST_PROMETHEUS__URL"),
        ("INQUEST_WEBHOOK_PORT", "INQUEST_WEBHOOK__PORT"),
        ("INQUEST_WEBHOOK__TOKN", "INQUEST_WEBHOOK__TOKEN"),
        ("INQUEST_MODEL__BASE__URL", "INQUEST_MODEL__BASE_URL"),
        ("INQUEST_WEBHOOK__TOKEN__FILE", "INQUEST_WEBHOOK__TOKEN_FILE"),
        ("INQUEST_API_KEY", "INQUEST_MODEL__API_KEY"),
        ("INQUEST_CONFG", "INQUEST_CONFIG"),
    ],
)
def test_a_mistyped_variable_gets_the_right_name(loaded, name, meant):
    with pytest.raises(SettingsError) as error:
        loaded(**{name: "hunter2"})
    assert str(error.value) == f"{name}: no such setting; did you mean {meant}?"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("promethues: {url: hunter2}", "s.yaml: promethues: no such setting; did you mean prometheus?"),
        ("loki: {tlsConfig: {ca: hunter2}}", "loki.tlsConfig.ca: no such setting; did you mean loki.tlsConfig.caFile?"),
        ("prometheus.url: hunter2", "did you mean url under prometheus?"),
        ("loki: {password: hunter2}", "did you mean loki.basicAuth.password?"),
        ("zebra: hunter2", "zebra: no such setting; expected one of prometheus, jaeger"),
        ("webhook: {tokn:hunter2}", "webhook.tokn: no such setting"),
        ("webhook: {token:hunter2}", "webhook.token: needs a colon and a space"),
        (
            "prometheus: http://me:hunter2@p",
            "s.yaml: prometheus: should be a section, with keys such as prometheus.url",
        ),
        ("prometheus: {url: 'me:hunter2@p'}", "s.yaml: prometheus.url: should be an address"),
        ("webhook: {port: hunter2}", "s.yaml: webhook.port: should be a valid integer"),
        ("proof: {wait: hunter2}", "s.yaml: proof.wait: should be a duration like"),
        ("proof: {wait: -5}", "s.yaml: proof.wait: should be a duration like"),
        ("webhook:\n  token: *hunter2", "s.yaml, line 2: not valid YAML"),
        ("webhook:\n  token: !hunter2", "s.yaml, line 2: not valid YAML"),
        ("webhook:\n  token: 'hunter2", "not valid YAML"),
        ("webhook:\n\ttoken: hunter2", "s.yaml, line 2: not valid YAML"),
        ("loki: {}\nloki: {}", "s.yaml, line 2: not valid YAML: loki is given twice"),
        ("model: {baseUrl: a, base_url: b}", "model.baseUrl: is given twice"),
        ("notify: {a: {url: hunter2}}", "s.yaml: notify.a: url must start with"),
        ("prometheus: {conventions: [{counter: hunter2}]}", "prometheus.conventions.0.name: is required"),
        ("- hunter2", "s.yaml: should be a section"),
        ("a: 1\n---\nb: hunter2", "holds 2 YAML documents"),
        (b"webhook: {token: hunter2\xff}", "not YAML in UTF-8"),
        pytest.param("#" * (2 << 20), "larger than 1 MiB", id="large"),
        pytest.param("- " * 1000, "nested too deeply", id="deep"),
        ("model: {options: &a {b: *a}}", "nested too deeply"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause_and_no_value(loaded, text, message):
    with pytest.raises(SettingsError) as error:
        loaded(text)
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)
    assert "\n" not in str(error.value)


def test_an_error_names_where_the_value_came_from(loaded):
    with pytest.raises(SettingsError, match=r"^INQUEST_PROOF__WAIT: should be a duration"):
        loaded(CLEAN, INQUEST_PROOF__WAIT="soon")


def test_a_missing_file_is_an_error(loaded):
    with pytest.raises(SettingsError, match=r"^gone\.yaml: No such file"):
        loaded(INQUEST_CONFIG="gone.yaml")


KEYS = st.sampled_from(sorted({key for keys, _ in leaves(Settings) for key in keys})) | st.text(max_size=4)
VALUES = st.recursive(
    st.none() | st.text(max_size=5) | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(list(Settings.model_fields)), VALUES, max_size=2))
def test_any_document_gives_settings_or_a_settings_error(loaded, document):
    import yaml

    try:
        assert isinstance(loaded(yaml.safe_dump(document)), Settings)
    except SettingsError as error:
        assert str(error)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 999_999))
def test_durations_survive_being_written(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


def test_the_page_is_current():
    page = PAGE.read_text()
    assert page == refreshed(page), "run: python -m inquest.settings.reference docs/settings.md"


def test_every_setting_is_explained():
    assert [variable(keys) for keys, field in leaves(Settings) if not field.description] == []


def test_the_examples_on_the_page_load(loaded):
    page = PAGE.read_text()
    got = loaded(re.search(r"```yaml\n(.*?)```", page, re.S)[1], **dict(re.findall(r"export (\w+)=(\S+)", page)))
    assert (got.loki.tenant, got.proof.wait, got.operator.namespaces) == ("shop", 120, ["shop", "payments"])
