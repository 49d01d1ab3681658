import json
from urllib.parse import quote

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.evidence.redaction import MASK, redact, redact_column, redact_evidence
from inquest.evidence.tables import SCHEMAS, Evidence, Gap, conform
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
    "DB_PASSWORD_PROD=§",
    "STRIPE_KEY=§",
    "API_TOKENS=§",
    "password_support=§",
    "redis-cli -h cache -a § ping",
    '["redis-cli","-a","§","ping"]',
    "curl -fsSu admin:§ http://db:80",
    "mysqladmin ping -p'§'",
    "GET / PHPSESSID=§; lang=en",
    "GET /callback?code=§&state=1",
    "{'password': b'§'}",
    '{"pass":"§"}',
    '{"name":"DB_PASSWORD","value":"§"}',
    "config:\n  password: |\n    §\n  host: db",
    "Traceback:\n  connect(password='§')\nOSError: db:5432 refused",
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
        "dial tcp: lookup token-service.shop.svc: no such host",
        "Post http://password-reset:8080/send: connection refused",
        "upstream auth-token:8080 answered 503; secret-store: 502",
        "postgres://cart@db.example.com/cart and cart@db.example.com:5432 and git@github.com:shop/cart.git",
        "ci@shop.iam.gserviceaccount.com may not pull",
        "secretName: db-tls2 TOKEN_TTL=3600 cache_key=user:7 tokenizer=bert2 passwordless=true",
        "PASSWORD_FILE=/run/secrets/db --token-file /var/run/token2 --tls-private-key-file /tls/tls2",
        "at main.check (token.go:123) status code=503 GET /orders?code=404",
        "--- PASS: TestCheckout2 (0.01s)",
        "order 4111111111111112 at 1767225600000 took 0.4111111111111111 s",
        "mysql -h db -P 3306 --protocol=tcp",
        "mysql is down\n\tat run -pool 3",
        "java.lang.IllegalStateException: closed\n\tat java.base@17.0.2/java.lang.Thread.run(Thread.java:833)",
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


NAMES = st.tuples(
    st.sampled_from([[], ["db"], ["my", "app"]]),
    st.sampled_from([["password"], ["passwd"], ["secret"], ["token"], ["api", "key"], ["stripe", "key"]]),
    st.sampled_from([[], ["prod"], ["v2"], ["read", "only"]]),
).map(lambda parts: [word for part in parts for word in part])
SPELLINGS = [
    "_".join,
    "-".join,
    lambda words: "_".join(words).upper(),
    lambda words: words[0] + "".join(word.title() for word in words[1:]),
]
PAIRS = [
    "{}={}",
    "{}: {}",
    "{} = {}",
    '{}="{}"',
    "{}='{}'",
    '"{}":"{}"',
    '"{}": "{}"',
    "'{}': b'{}'",
    "--{} {}",
    "--{}={}",
]
ENCODINGS = [str, json.dumps, lambda text: f"panic: bad config\n\t{text}\n\tat main.go:7"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(NAMES, st.sampled_from(SPELLINGS), st.sampled_from(PAIRS), st.sampled_from(ENCODINGS), st.booleans()),
        min_size=10,
        max_size=10,
    )
)
def test_any_name_in_any_quoting_encoding_and_colour(cases):
    lines = [
        encode(f"dial db:5432 with {pair.format(name, 'Zq7xK2pw')} failed")
        for words, spell, pair, encode, red in cases
        for name in [f"\x1b[31m{spell(words)}\x1b[0m" if red else spell(words)]
    ]
    for line, clean in zip(lines, redact_column(pa.array(lines)).to_pylist(), strict=True):
        assert not any(part in clean for part in ("Zq7", "K2pw", "\x1b", "[31m")), line
        assert "dial db:5432 with " in clean
        assert " failed" in clean


@pytest.mark.parametrize(
    "text", ["/cb?access_token=Zq7x/K2pw&next=home", '{"password":"Zq7x","next":"home"}', "redis://:Zq7x@home:6379"]
)
def test_url_encoded_secrets(text):
    clean = redact(f"GET /login?back={quote(text, safe='')}")
    assert ("Zq7x" in clean, "K2pw" in clean, "home" in clean) == (False, False, True)


@pytest.mark.parametrize(
    "personal",
    [
        "ann.lee+shop@mail.example.com",
        "ann%40example.com",
        "4111111111111111",
        "5500 0000 0000 0004",
        "3782-822463-10005",
    ],
)
def test_email_addresses_and_card_numbers_are_masked(personal):
    assert redact(f"FATAL: no refund for <{personal}>.") == f"FATAL: no refund for <{MASK}>."
    assert json.loads(redact(json.dumps(f"customer:\n {personal}"))) == f"customer:\n {MASK}"


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["\x1b", "[", "31", "m", "]", "\x07", "\x9b", "a", "\\"])).map("".join))
def test_no_escape_byte_stays(text):
    assert redact(text).isprintable()


@pytest.mark.parametrize("form", ["{}", "    {}", "2027-01-01 INFO key| {}", '{{"msg":"{}","level":"info"}}'])
@pytest.mark.parametrize("layout", ["rows", "newest first", "one record", "mixed with another pod's"])
def test_a_private_key_goes_however_its_lines_are_logged(form, layout):
    keys = [
        (rsa.generate_private_key(65537, 1024), serialization.PrivateFormat.TraditionalOpenSSL),
        (ec.derive_private_key(7**80, ec.SECP256R1()), serialization.PrivateFormat.PKCS8),
        (ec.derive_private_key(5**90, ec.SECP256R1()), serialization.PrivateFormat.OpenSSH),
    ]
    for key, kind in keys:
        pem = key.private_bytes(serialization.Encoding.PEM, kind, serialization.NoEncryption()).decode().splitlines()
        lines = ["loading", *map(form.format, pem), "listening on 8080"]
        lines = {"newest first": lines[::-1], "one record": ["\n".join(lines)]}.get(layout, lines)
        rows = [{"pod": "a", "line": line} for line in lines]
        if layout.startswith("mixed"):
            rows = [each for row in rows for each in (row, {"pod": "b", "line": "GET /cart took 1234"})]
        clean = redact_evidence(Evidence(logs=conform("logs", pa.Table.from_pylist(rows)))).logs["line"].to_pylist()
        assert [line for line in pem[1:-1] if line[:12] in "\n".join(clean)] == []
        assert "listening on 8080" in "\n".join(clean)
        assert clean.count("GET /cart took 1234") == sum(row["pod"] == "b" for row in rows)


@pytest.mark.parametrize("table", ["metrics", "spans", "logs", "calls"])
def test_every_column_of_text_is_redacted(table):
    texts = [column.name for column in SCHEMAS[table] if column.type == pa.string()]
    rows = conform(table, pa.table({name: ["\x1b[1mpassword\x1b[0m=hunter2", None, "cart"] for name in texts}))
    clean = redact_evidence(Evidence(**{table: rows})).table(table)
    assert {tuple(clean[name].to_pylist()) for name in texts} == {(f"password={MASK}", None, "cart")}


@pytest.mark.parametrize(
    "words",
    [
        ["mysqladmin", "ping", "-h", "db", "-p§"],
        ["/usr/bin/redis-cli", "-h", "db", "-a", "§", "ping"],
        ["curl", "-u", "admin:§", "http://db"],
        ["sh", "-c", "redis-cli -h db -a § ping"],
        ["serve", "--db-password-prod", "§", "--token-file", "/db"],
    ],
)
def test_passwords_in_the_arguments_of_containers_and_probes(words):
    def release(secret):
        command = [word.replace("§", secret) for word in words]
        env = [{"name": name, "value": secret} for name in ("DB_PASSWORD_PROD", "STRIPE_KEY")]
        env += [{"name": "TOKEN_SERVICE_ADDR", "value": "http://token:8080"}, {"name": "MAX_TOKENS", "value": "100"}]
        probe = {"exec": {"command": command}}
        return deployment("cart", command=command[:1], args=command[1:], livenessProbe=probe, env=env)

    objects = conform("objects", pa.table({"body": [json.dumps(release("swordfish"))]}))
    assert json.loads(redact_evidence(Evidence(objects=objects)).objects["body"][0].as_py()) == release(MASK)
