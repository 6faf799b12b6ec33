"""For the tests of keys, teams and sign-in: a config whose calls cost 1 each, and a real OpenID Connect server."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import httpx
import jwt
from conftest import CHECKOUT, POINTSMAN, eventually, free_port, is_open, user
from cryptography.hazmat.primitives.asymmetric import rsa

ADMIN = "sesame"
PEOPLE = {"admin": ["platform"], "viewer": ["finance"], "agent": ["staff", "support"], "robot": ["support"]}
CLIENT = httpx.Client(trust_env=False, timeout=120)


def config(backend, server, more=""):
    """`server` is the rest of that section, in flow style."""
    return f"""
server: {{admin_key: {ADMIN}, {server}}}
backends:
  large: {{url: '{backend.url}', price: {{input: 100000, output: 100000}}}}
  small: {{url: '{backend.url}', price: {{input: 0, output: 0}}}}
routing: {{default: chat}}
routes:
  - {{name: chat, backend: large}}
  - {{name: cheap, when: {{keywords: cheap}}, backend: small}}
{more}"""


def call(gateway, method, path, key=ADMIN, body=None, headers=None):
    headers = ({"authorization": f"Bearer {key}"} if key else {}) | (headers or {})
    return CLIENT.request(method, gateway.origin + path, json=body, headers=headers)


def read(gateway, path, key=ADMIN, **options):
    reply = call(gateway, "GET", path, key, **options)
    assert reply.status_code == 200, reply.text
    return reply.json()


def chat(gateway, key, text="hello", headers=None, **fields):
    return call(
        gateway, "POST", "/v1/chat/completions", key, {"model": "auto", "messages": user(text)} | fields, headers
    )


def refusal(reply, status):
    assert reply.status_code == status, reply.text
    return reply.json()["error"]["message"]


def add_key(gateway, name, **terms):
    reply = call(gateway, "POST", "/admin/keys", body={"name": name} | terms)
    assert reply.status_code == 201, reply.text
    return reply.json()["key"]


def becomes(gateway, key, status):
    """Asks for the list of models, which costs nothing."""
    eventually(lambda: call(gateway, "GET", "/v1/models", key).status_code == status, f"the key gets {status}")


def command(gateway, *arguments, succeeds=True, environment=None):
    options = ["-c", gateway.config, "--store", gateway.store]
    variables = os.environ | {"USER": "operator"} | (environment or {})
    done = subprocess.run([POINTSMAN, *arguments, *options], capture_output=True, text=True, env=variables)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done


def costs(gateway, by, key=ADMIN):
    groups = read(gateway, f"/admin/spend?by={by}", key)["groups"]
    return {"/".join(str(group[name]) for name in by.split(",")): round(group["cost"], 6) for group in groups}


def stored_with(folder, text):
    return [file for file in Path(folder).rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def new_signing_key():
    return rsa.generate_private_key(65537, 2048)


class Provider:
    """oidc-provider. The test holds its signing keys too, so that it can also make tokens that no provider would."""

    def __init__(self, spawn, folder):
        self.spawn, self.folder, self.port = spawn, folder, free_port()
        self.issuer = f"http://127.0.0.1:{self.port}"
        self.keys, self.process = {"first": new_signing_key()}, None

    def settings(self, more=""):
        roles = "admins: [platform], viewers: [finance]"
        return f"sign_in: {{issuer: '{self.issuer}', audience: pointsman, client_id: console, {roles}, {more}}}"

    def start(self, gateway=None, seconds=600, **console):
        self.stop()
        as_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
        keys = [as_jwk(key, as_dict=True) | {"kid": name, "key_ops": None} for name, key in self.keys.items()]
        keys = [{field: value for field, value in key.items() if value} for key in keys]
        robot = {"client_id": "robot", "client_secret": "robot-secret", "grant_types": ["client_credentials"]}
        clients = [robot | {"redirect_uris": [], "response_types": []}]
        if gateway:
            public = {"client_id": "console", "token_endpoint_auth_method": "none"}
            clients.append(public | {"redirect_uris": [f"{gateway.origin}/ui"]} | console)
        file = self.folder / "provider.json"
        file.write_text(json.dumps({"keys": keys, "clients": clients, "people": PEOPLE, "seconds": seconds}))
        program = shutil.copy(CHECKOUT / "tests/node/oidc-provider.mjs", os.environ["NODE_FOLDER"])
        self.process = self.spawn(shutil.which("node"), program, self.port, file, env={"HOME": str(self.folder)})
        eventually(lambda: is_open(self.port) or self.process.poll() is not None, "the provider starts")
        assert self.process.poll() is None, self.process.output.read_text()
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def issue(self, audience="pointsman"):
        """A token that the server itself makes, for a program."""
        form = {"grant_type": "client_credentials", "resource": f"urn:{audience}", "scope": "chat"}
        return CLIENT.post(f"{self.issuer}/token", data=form, auth=("robot", "robot-secret")).json()["access_token"]

    def claims(self, person, **changes):
        claims = {"iss": self.issuer, "aud": "pointsman", "exp": int(time.time()) + 600, "sub": person}
        claims |= {"email": f"{person}@acme.example", "groups": PEOPLE.get(person, [])} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, person, key=None, kid="first", **changes):
        signing = jwt.Key.load(key or self.keys[kid], "RS256")
        return jwt.encode(self.claims(person, **changes), signing, "RS256", {"kid": kid})
