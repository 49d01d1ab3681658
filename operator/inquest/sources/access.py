"""Credentials and TLS for a back end. They are read anew for each request, so that they may rotate."""

import base64
import ssl
from pathlib import Path
from typing import NamedTuple

import httpx
from pydantic import SecretStr

from inquest.errors import SourceError
from inquest.settings.sources import Backend, TlsConfig


class Access(NamedTuple):
    """What it takes to be let in, at this moment."""

    headers: dict[str, str]
    tls: TlsConfig
    proxy: str | None = None


def from_settings(section: str, backend: Backend) -> Access:
    token, basic, url = backend.authorization, backend.basic_auth, httpx.URL(str(backend.url))
    headers = {name: value.get_secret_value().strip() for name, value in backend.headers.items()}
    if backend.tenant:
        headers["X-Scope-OrgID"] = backend.tenant.strip()
    if credentials := _secret(token.credentials, token.credentials_file, f"{section}.authorization.credentials_file"):
        headers["Authorization"] = f"{token.type} {credentials}"
    elif user := basic.username or url.username:
        password = _secret(basic.password, basic.password_file, f"{section}.basic_auth.password_file") or url.password
        headers["Authorization"] = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise SourceError(f"The {name} header in the {section} settings has a line break or a non-ASCII character.")
    return Access(headers, backend.tls_config)


def _secret(value: SecretStr | None, file: Path | None, setting: str) -> str:
    try:
        return (file.read_text("utf-8-sig") if file else value.get_secret_value() if value else "").strip()
    except (OSError, UnicodeError) as error:
        raise SourceError(f"{file} cannot be read as text ({type(error).__name__}). Check {setting}.") from error


def tls_context(tls: TlsConfig, url: str) -> ssl.SSLContext:
    """A given CA is trusted as kubectl trusts it. From Python 3.13 the default context refuses older clusters' CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.insecure_skip_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif tls.ca_file:
        context.load_verify_locations(tls.ca_file)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    elif url.startswith("https"):
        context = httpx.create_ssl_context()
    if tls.cert_file:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    return context


def without_credentials(url: str) -> str:
    return str(httpx.URL(url).copy_with(userinfo=b"")).rstrip("/")
