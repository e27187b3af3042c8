"""Credentials are found in their usual forms, and nothing else is touched."""

from __future__ import annotations

import base64
import json
import shlex
import time

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.redact import (
    HIDDEN,
    Scrubber,
    hide_in_text,
    redacted,
    secrets_in,
)
from tests.unit.manifest.builders import HEAD_RAY, IMAGE, document

SECRET = "Zq7planted9x"
ENCODED = base64.b64encode(SECRET.encode()).decode()
VARIABLES = (
    "RAY_AUTH_TOKEN REDIS_PASSWORD PGPASSWORD DB_PASS MYSQL_PWD HF_TOKEN WANDB_API_KEY OPENAI_KEY apiKey API_TOKENS "
    "AWS_SECRET_ACCESS_KEY AZURE_STORAGE_CONNECTION_STRING GITHUB_PAT SENTRY_DSN SLACK_WEBHOOK_URL Authorization"
)


@pytest.mark.parametrize(
    "value",
    [
        *({"name": name, "value": SECRET} for name in VARIABLES.split()),
        {"name": "DB_PASSWORD", "value": f"${SECRET}"},
        {"redisPassword": {"value": SECRET}},
        {"rayStartParams": {"redis-password": f"'{SECRET}'"}},
        {"kind": "Secret", "stringData": {"anything": SECRET}},
        {"kind": "Secret", "data": {"anything": ENCODED}},
        {"kind": "Secret", "metadata": {"annotations": {"token": SECRET}}},
        {"kind": "ConfigMap", "data": {"app.ini": f"user=me\npassword={SECRET}\n"}},
        ["redis-server", "--requirepass", SECRET],
        f"postgres://me:a/{SECRET}@db/x",
        ["--requirepass=x", "--password", SECRET],
        f"redis://:{SECRET}@redis:6379",
        f"postgres://me:a@{SECRET}@db/x",
        f"ray start --redis-password={SECRET} --block",
        f"login --token {SECRET}",
        f'export API_KEY="two {SECRET}"; run',
        f"curl -H 'Authorization: Bearer {SECRET}'",
        f"Authorization: Basic {SECRET}",
        json.dumps({"env_vars": {"HF_TOKEN": SECRET}}),
        json.dumps(json.dumps({"password": SECRET})),
        f"hf_{SECRET * 2}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_credential_is_found_and_hidden(value):
    shown = json.dumps(redacted(value))
    assert SECRET not in shown
    assert ENCODED not in shown
    assert any(SECRET in secret for secret in secrets_in(value))


@pytest.mark.parametrize(
    "value",
    [
        {"name": "RAY_AUTH_MODE", "value": "token"},
        {"name": "RAY_AUTH_TOKEN_PATH", "value": "/etc/ray/token"},
        {"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/etc/gcp/key.json"},
        {"name": "TOKENIZERS_PARALLELISM", "value": "false"},
        {"name": "MAX_TOKEN_LENGTH", "value": "32768"},
        {"name": "REDIS_PASSWORD", "value": "$(FROM_SECRET)"},
        {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub-secret", "key": "token"}}},
        {"authOptions": {"mode": "token", "secretName": "ray-token"}},
        {"rayStartParams": {"redis-password": "$REDIS_PASSWORD"}},
        {"tolerations": [{"key": "dedicated", "value": "training"}]},
        {
            "kind": "ConfigMap",
            "data": {"PORT": "8080", "key": "plain", "sort_key": "created", "a.py": "max_tokens=99999"},
        },
        "ray start --redis-password=${REDIS_PASSWORD} --no-auth --block",
        "http://[::1]:8265/a@b",
        "InvalidAuthToken: Authentication failed at http://head:8265/a@b",
    ],
    ids=lambda value: str(value)[:50],
)
def test_ordinary_values_stay(value):
    assert (redacted(value), secrets_in(value)) == (value, set())


@pytest.mark.parametrize("password", ["training", IMAGE, "small", "token", "RayCluster", "ray"])
def test_a_password_that_is_also_a_name_is_hidden_in_its_own_field_only(password):
    def cluster(value):
        env = [{"name": "REDIS_PASSWORD", "value": value}]
        return document({"metadata.name": "training", "spec.authOptions.mode": "token", f"{HEAD_RAY}.env": env})

    assert redacted(cluster(password)) == cluster(HIDDEN)


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        (SECRET, f"a{SECRET}b {ENCODED}", f"a{HIDDEN}b {HIDDEN}"),
        ('é"<pass>\n', r'"é\"<pass>\n" "é\"\u003cpass\u003e\n"', f'"{HIDDEN}" "{HIDDEN}"'),
        ("p@ss word", "?q=p%40ss%20word", f"?q={HIDDEN}"),
        ("admin", "admin: ask an administrator", f"{HIDDEN}: ask an administrator"),
        ("1", "1 of 1", "1 of 1"),
        ("spared", "spared-head-svc", "spared-head-svc"),
    ],
)
def test_a_known_secret_is_hidden_however_it_is_quoted(secret, text, shown):
    scrubber = Scrubber([secret])
    scrubber.spare(["spared"])
    assert scrubber.scrub({"msg": [text]}) == {"msg": [shown]}


@pytest.mark.parametrize("unit", ["a", "a=", " ", "eyJ-", "://a:", 'token="', "--token ", "password=value{n} "])
def test_a_megabyte_of_awkward_text_takes_little_time(unit):
    text = "".join(unit.format(n=n) for n in range(2**20 // len(unit)))
    started = time.process_time()
    assert "value1" not in hide_in_text(text)
    assert time.process_time() - started < 10  # A quadratic search would take many minutes.


def test_a_variables_value_is_no_shell_reference():
    assert redacted({"name": "DB_PASSWORD", "value": "$PLANTED99"}) == {"name": "DB_PASSWORD", "value": HIDDEN}


AWKWARD = ["Zq7 it's Zq8", 'Zq7"Zq8\\', "Zq7;}, Zq8 é<", "Zq7\nZq8", "'Zq7' \"Zq8\"", "-Zq7=Zq8"]
PLACES = {
    "any key": lambda secret: {"volumeAttributes": {"client_secret": secret}},
    "deep under a name": lambda secret: {"user_config": {"credentials": {"of": [{"us": secret}]}}},
    "stored JSON": lambda secret: {"serveConfigV2": json.dumps({"applications": [{"args": {"api_key": secret}}]})},
    "JSON in JSON": lambda secret: json.dumps({"env_vars": {"CONFIG": json.dumps({"password": secret})}}),
    "JSON for a shell": lambda secret: {"system-config": shlex.quote(json.dumps({"password": secret}))},
    "argument": lambda secret: ["run", f"--api-key={secret}"],
    "next argument": lambda secret: ["run", "--api-key", secret],
    "flag": lambda secret: f"python a.py --token={shlex.quote(secret)} --epochs 3",
    "variable": lambda secret: f"export HF_TOKEN={shlex.quote(secret)}; run",
    "YAML": lambda secret: f"user: me\n  password: {json.dumps(secret)}\n",
}


@pytest.mark.parametrize("place", PLACES)
def test_an_awkward_credential_is_hidden_whole_in_its_field_and_where_it_is_quoted(place):
    for secret in AWKWARD:
        value = PLACES[place](secret)
        assert "Zq" not in json.dumps(redacted(value))
        if place != "YAML":
            printed = [secret, repr({"a": secret}), json.dumps(json.dumps(secret)), shlex.quote(secret)]
            assert "Zq" not in json.dumps(Scrubber(secrets_in(value)).scrub(printed))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("password: two words\nuser: me", f"password: {HIDDEN}\nuser: me"),
        (
            "aws_secret_access_key = abcdefg\ntoken = read(file)",
            f"aws_secret_access_key = {HIDDEN}\ntoken = read(file)",
        ),
        ('{"a":1,"token":"b"}', f'{{"a":1,"token":"{HIDDEN}"}}'),
        ("a.py --token='b c' --epochs 3", f"a.py --token='{HIDDEN}' --epochs 3"),
    ],
)
def test_the_rest_of_a_text_stays(text, shown):
    assert redacted(text) == shown


def test_kubernetes_own_pointers_to_credentials_stay():
    sources = [{"serviceAccountToken": {"path": "token"}}, {"secret": {"name": "first"}}]
    value = {
        "imagePullSecrets": [{"name": "registry"}],
        "automountServiceAccountToken": False,
        "volumes": [{"secret": {"secretName": "certs", "defaultMode": 256}}, {"projected": {"sources": sources}}],
        "redisPassword": {"valueFrom": {"secretKeyRef": {"name": "redis", "key": "password"}}},
    }
    assert (redacted(value), secrets_in(value)) == (value, set())
