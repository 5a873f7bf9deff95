"""The Dockerfile, built by buildah on a base made of Debian's packages, and a search on Ray inside it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.deployments.network import require_isolation, shell

ROOT = Path(__file__).parents[2]
SEARCH = "evo run sklearn:iris --out first --effort 0.02 --generations 2 --workers 1"


def fetch(folder):
    """From this machine's own package sources. Its Python must be the version that Debian's is."""
    lists = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("debian*")]
    release = subprocess.check_output(["sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME"], text=True)
    packages = "--include=python3-venv,python-is-python3,wget,passwd"
    subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=apt", packages, release.strip(), folder / "base", *lists],
        check=True,
    )
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder / "wheels"]
    subprocess.run([*download, f"{ROOT}[all]", "hatchling"], check=True)
    (folder / "base/etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
    (folder / "base/etc/apt/apt.conf.d/offline").write_text('Acquire::Retries "0";\n')


def check(folder):
    require_isolation()
    os.environ["BUILDAH_ISOLATION"] = "chroot"  # it needs no cgroups, and we have our own namespaces
    buildah = f"buildah --root {folder}/images --runroot {folder}/run --storage-driver overlay"
    shell(f"""
        base=$({buildah} from scratch)
        {buildah} add --quiet $base {folder}/base /
        {buildah} commit --quiet --rm $base localhost/base
        {buildah} build --pull-never --network host --build-arg BASE=localhost/base \\
            --volume {folder}/wheels:/wheels:ro --tag localhost/evo {ROOT}
        {buildah} from --pull-never --name evo localhost/evo
    """)
    inside = f"{buildah} run --network host evo --"
    shell(f"{inside} sh -ec 'test $(id -u) = 1000; {SEARCH}; ray --version; wget --version >/dev/null'")
    result = json.loads(subprocess.check_output(f"{inside} cat first/result.json", shell=True))
    assert result["generations"] == 2
