import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.evidence.redaction import MASK, redact, redact_column, redact_evidence
from inquest.evidence.tables import Evidence, Gap, conform
from tests.sources.support import deployment, everything

FORMS = [
    "dial postgres://cart:§@db.data:5432/cart failed",
    "redis://:§@cache:6379",
    "cart:§@tcp(db:3306)/cart",
    "jdbc:oracle:thin:cart/§@db:1521",
    "jdbc:mysql://db:3306/cart?user=cart&password=§&ssl=true",
    "Server=db,1433;User Id=cart;Password=§;Encrypt=true",
    "level=error password=§ host=db:5432",
    "DB_PASS=§",
    "password: §",
    'password = "§"',
    "{'client_secret': '§', 'host': 'db'}",
    '{"apiKey":"§","host":"db"}',
    r'{"msg":"sent {\"access_token\":\"§\"}"}',
    "X-Api-Key: §",
    "AWS_SECRET_ACCESS_KEY=§",
    "GET /hook?token=§&id=7",
    "Authorization: Bearer §",
    "map[Authorization:[Basic §]]",
    "Cookie: session=§",
    "server --db-password § --port 80",
    "redis-server --requirepass §",
    "curl -u admin:§ http://db:80",
    "mysql -h db -p§",
    "CREATE USER cart IDENTIFIED BY '§'",
    "<password>§</password>",
]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=4, derandomize=True, deadline=None)
@given(secret=st.from_regex(r"[A-Za-z]{2,8}[0-9][A-Za-z0-9_.~+=!%*-]{3,20}", fullmatch=True))
def test_only_the_secret_goes(form, secret):
    assert redact(form.replace("§", secret)) == (expected := form.replace("session=§", "§").replace("§", MASK))
    assert redact(expected) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("amqp://cart:p@ss:w0rd@queue:5672/x", "amqp://cart:§@queue:5672/x"),
        ("postgres://cart:a/b+c=@db:5432", "postgres://cart:§@db:5432"),
        ("postgres://cart:9a/b@db:5432", "postgres://cart:§@db:5432"),
        ("password=a,b;c&d next", "password=§ next"),
        ('{"password": "two \\" words"}', '{"password": "§"}'),
        ('{"password": 123456}', '{"password": §}'),
        ("api_key: swordfish", "api_key: §"),
        ("token: swordFish", "token: §"),
        ("sent eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJl twice", "sent § twice"),
        (f"key AKIA{'A' * 16} and ghp_{'a' * 36} and sk-{'b' * 32}", "key § and § and §"),
        ("-----BEGIN PRIVATE KEY-----\nabc\n-----END KEY-----", "-----BEGIN PRIVATE KEY-----§-----END KEY-----"),
        ("POST https://hooks.slack.com/services/T0/B0/abc failed", "POST https://hooks.slack.com/services/§ failed"),
    ],
)  # fmt: skip
def test_awkward_secrets(text, expected):
    assert redact(text) == expected.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "Connection refused (inventory:9090)",
        'MountVolume.SetUp failed for volume "certs" : secret "db-tls" not found',
        "couldn't find key password in Secret shop/db",
        'FATAL: password authentication failed for user "cart"',
        "failed to fetch anonymous token: unexpected status: 401 Unauthorized",
        'failed to fetch oauth token: Get "https://auth.example:443/token": dial tcp 10.0.0.1:443: i/o timeout',
        "pull http://registry:5000/cart@sha256:" + "ab12" * 16,
        "GET http://users:8080/by-mail/ann@example.com",
        "missing bearer token",
        "max_tokens=100 token_count=7",
        "ab12" * 16,
    ],
)
def test_what_a_diagnosis_needs_stays(text):
    assert redact(text) == text


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text() | st.sampled_from(FORMS), max_size=6))
def test_a_column_is_redacted_like_its_texts(texts):
    column = pa.chunked_array([texts[:2], texts[2:]], pa.string())
    assert redact_column(column).to_pylist() == [text and redact(text) for text in texts]


def test_a_foreign_recording_is_redacted_in_every_table():
    def release(password):
        header = {"name": "Authorization", "value": "hunter5"}
        probe = {"httpGet": {"httpHeaders": [header]}}
        return deployment("cart", env=[{"name": "DB_PASSWORD", "value": password}], readinessProbe=probe)

    objects = [
        release("hunter1"),
        release("hunter2"),
        release("hunter1"),
        {"kind": "ConfigMap", "data": {"a": "hunter"}},
    ]
    evidence = redact_evidence(
        Evidence(
            metrics=conform("metrics", pa.table({"labels": ['{"url": "http://a:hunter@b"}']})),
            spans=conform("spans", pa.table({"operation": ["GET /?token=hunter"], "peer": ["redis://:hunter@cache"]})),
            logs=conform("logs", pa.table({"line": ["password=hunter", None]})),
            objects=conform("objects", pa.table({"body": [*map(json.dumps, objects), None, "{password=hunter"]})),
            gaps=(Gap("logs", "http://me:hunter@loki is down"),),
        )
    )
    assert "hunter" not in everything(evidence)
    releases = [json.loads(body) for body in evidence.objects["body"].to_pylist()[:3]]
    values = [each["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] for each in releases]
    assert values == ["[redacted]", "[redacted 2]", "[redacted]"]
    assert redact_evidence(evidence).objects == evidence.objects
