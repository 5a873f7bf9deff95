"""Browsers that reach loopback alone, and nginx with TLS to put before the service."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver

from tests.evo.service.helpers import PATIENCE, wait_for

TOOLS = Path(__file__).parents[3] / ".tools/bin"  # where .ci/run installs from conda-forge
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, MAP localhost 127.0.0.1",
]
NGINX = """
daemon off; master_process off; pid {folder}/pid; events {{}}
http {{
  access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate {folder}/cert; ssl_certificate_key {folder}/key;
    client_max_body_size 0;
    location /evo/ {{
      proxy_pass {service}/;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
    }}
  }}
}}
"""


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"There is no {names[0]} on PATH.")
    return found


def chromium(playwright):
    path = program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def firefox():
    """A stock Firefox, which Playwright cannot drive. All but loopback goes to a proxy that refuses it."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        preferences = {
            "network.proxy.type": 1,
            "network.proxy.socks": "127.0.0.1",
            "network.proxy.socks_port": deaf.getsockname()[1],
            "network.proxy.failover_direct": False,
            "network.proxy.allow_bypass": False,
            "network.dns.disabled": True,
            "network.connectivity-service.enabled": False,
        }
        options = webdriver.FirefoxOptions()
        options.binary_location, options.accept_insecure_certs = program("firefox-esr", "firefox"), True
        options.add_argument("--headless")
        for name, value in preferences.items():
            options.set_preference(name, value)
        # Given a driver, Selenium downloads none.
        driver = webdriver.FirefoxService(program("geckodriver", str(TOOLS / "geckodriver")))
        with webdriver.Firefox(options, driver) as browser:
            browser.implicitly_wait(PATIENCE)
            yield browser


@contextmanager
def tls_proxy(service, folder):
    """Yields the address at which it serves `service`, which lies under a prefix."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "key"]
    certify = [program("openssl"), "req", "-x509", *key, "-subj", "/CN=127.0.0.1", "-out", folder / "cert"]
    subprocess.run(certify, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port, service=service))
    command = [program("nginx", "/usr/sbin/nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as nginx:
        try:
            wait_for((folder / "pid").exists)
            yield f"https://127.0.0.1:{port}/evo"
        finally:
            nginx.terminate()
