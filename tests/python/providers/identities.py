"""Where the three clouds' libraries sign in, on loopback, and each cloud's own check of what they then send."""

import atexit
import functools
import json
import re
import ssl
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qsl

import google.auth.crypt
import google.auth.exceptions
import google.auth.jwt
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .base import Quiet, Server, need

GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
CLIENT_SECRET = "the-clients-own-secret"


class Identities:
    """What it issues lasts for `lifetime` seconds, or until it is revoked."""

    def __init__(self, folder, lifetime=3600):
        self.folder, self.lifetime, self.is_down = folder, lifetime, False
        # Each token, and each of AWS's keys by its id, with its end.
        self.issued, self.aws_keys, self.revoked = [], {}, set()
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        self.private_key = key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()
        self.public_key = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        identities = self

        class Handler(Quiet):
            def do_GET(self):
                self.answer(identities.issue_aws_keys)

            def do_POST(self):
                text = self.rfile.read(int(self.headers["content-length"])).decode()
                self.answer(
                    lambda: identities.issue_token(json.loads(text) if text[0] == "{" else dict(parse_qsl(text)))
                )

            def answer(self, issue):
                issued = None if identities.is_down else issue()
                refusal = {"error": "invalid_client", "error_description": "The secret has expired."}
                self.reply(200 if issued else 400, issued or refusal)

        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "authority.pem")
        self.plain, self.secure = Server(Handler), Server(Handler, tls)
        user = {"client_id": "c", "client_secret": CLIENT_SECRET, "refresh_token": "r"}
        self.aws = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.plain.origin}/keys"}
        self.google = self.google_file("authorized_user", token_uri=f"{self.plain.origin}/token", **user)
        self.azure = {"AZURE_TENANT_ID": "acme", "AZURE_CLIENT_ID": "c", "AZURE_CLIENT_SECRET": CLIENT_SECRET}
        self.azure |= {"AZURE_AUTHORITY_HOST": self.secure.origin, "SSL_CERT_FILE": str(folder / "authority.pem")}

    def stop(self):
        self.plain.shutdown()
        self.secure.shutdown()

    def google_file(self, kind, **fields):
        file = self.folder / f"{kind}.json"
        file.write_text(json.dumps({"type": kind, **fields}))
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}

    def service_account(self):
        account = {"client_email": "gateway@acme.iam.gserviceaccount.com", "project_id": "acme", "private_key_id": "1"}
        return self.google_file("service_account", private_key=self.private_key, **account)

    def issue_token(self, form):
        if form.get("client_secret") != CLIENT_SECRET and form.get("client_assertion") != CLIENT_SECRET:
            return None
        now = time.time()
        scope = form.get("scope") or form.get("scopes")
        claims = {"iat": int(now), "exp": now + self.lifetime, "scope": scope, "jti": uuid.uuid4().hex}
        token = google.auth.jwt.encode(google.auth.crypt.RSASigner.from_string(self.private_key), claims).decode()
        self.issued.append(token)
        return {
            "access_token": token,
            "token_type": "Bearer",
            "expires_in": self.lifetime,
            "ext_expires_in": self.lifetime,
        }

    def issue_aws_keys(self):
        keys = Credentials(f"ASIA{uuid.uuid4().hex[:16].upper()}", uuid.uuid4().hex, f"{uuid.uuid4().hex}/+=")
        end = int(time.time()) + self.lifetime
        self.aws_keys[keys.access_key] = keys, end
        self.issued.append(keys.token)
        expiration = datetime.fromtimestamp(end, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {
            "AccessKeyId": keys.access_key,
            "SecretAccessKey": keys.secret_key,
            "Token": keys.token,
            "Expiration": expiration,
        }

    def revoke_all(self):
        self.revoked |= set(self.issued)

    def check_token(self, headers, scope):
        token = headers.get("authorization", "").removeprefix("Bearer ")
        try:
            claims = google.auth.jwt.decode(token, certs=self.public_key)
        except (google.auth.exceptions.GoogleAuthError, ValueError):
            claims = {}
        need(
            claims.get("scope") == scope and token not in self.revoked,
            "Request had invalid authentication credentials.",
            401,
        )

    def check_signature(self, call, body, service, region):
        form = r"AWS4-HMAC-SHA256 Credential=(\w+)/\d{8}/[\w/-]+, SignedHeaders=([\w;-]+), Signature=(\w+)"
        signed = re.fullmatch(form, call.headers.get("authorization", ""))
        need(signed and signed[1] in self.aws_keys, "The security token included in the request is invalid.", 403)
        keys, end = self.aws_keys[signed[1]]
        is_valid = (
            time.time() < end and keys.token not in self.revoked and call.headers["x-amz-security-token"] == keys.token
        )
        need(is_valid, "The security token included in the request is expired", 403)
        headers = {name: call.headers[name] for name in signed[2].split(";")}
        request = AWSRequest("POST", f"http://{call.headers['host']}{call.path}", headers, body)
        request.context["timestamp"] = call.headers["x-amz-date"]
        signer = SigV4Auth(keys, service, region)
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        need(signed[3] == expected and "host" in headers, "The request signature we calculated does not match", 403)


@functools.cache
def shared():
    """One gateway has one identity, whichever of a test's clouds it calls."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    return Identities(Path(folder.name))
