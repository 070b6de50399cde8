"""HTTPS: the operator's certificate, or a self-signed one for a local network."""

import datetime
import ipaddress
import ssl
from pathlib import Path

from aioice.ice import get_host_addresses
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from callguard.errors import CallguardError
from callguard.relay.auth.secret_store import get_or_create_secret, get_secret_directory

# In order of preference: containers and VPNs tend to use the later ranges.
_LOCAL_NETWORKS = [ipaddress.ip_network(each) for each in ("192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12")]


def create_server_context(certificate: Path, private_key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = f"{certificate} and {private_key}" if private_key else certificate
    try:
        context.load_cert_chain(certificate, private_key, password="")
    except ssl.SSLError as error:
        raise CallguardError(f"{files} must hold a PEM certificate and its own, unencrypted, private key.") from error
    except OSError as error:
        raise CallguardError(f"{files} cannot be read: {error.strerror}.") from error
    return context


def find_lan_address() -> str:
    addresses = get_host_addresses(use_ipv4=True, use_ipv6=False)
    for network in _LOCAL_NETWORKS:
        for address in addresses:
            if ipaddress.ip_address(address) in network:
                return address
    raise CallguardError("This machine has no address on a local network: join one, or name an address with --host.")


def get_lan_certificate(address: str) -> Path:
    """Return the path of a self-signed certificate and key for `address`, reused for the calendar year."""
    now, key = datetime.datetime.now(datetime.UTC), ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "callguard relay")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=396))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path = get_secret_directory() / f"{address.replace(':', '-')}-{now.year}.pem"
    get_or_create_secret(path, certificate.public_bytes(pem) + secret)
    return path


def get_fingerprint(certificate: Path) -> str:
    """Return the SHA-256 fingerprint of `certificate`, formatted as browsers show it."""
    return x509.load_pem_x509_certificate(certificate.read_bytes()).fingerprint(hashes.SHA256()).hex(":").upper()
