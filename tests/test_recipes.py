"""The files in deploy/, as far as they can be checked without a cluster. tests/deployments runs Slurm's."""

import os
import re
import subprocess
from importlib.metadata import requires
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

DEPLOY = Path(__file__).parents[1] / "deploy"
CLAIM, CLUSTER = yaml.safe_load_all((DEPLOY / "kuberay.yaml").read_text())
GROUPS = [CLUSTER["spec"]["headGroupSpec"], *CLUSTER["spec"]["workerGroupSpecs"]]
PODS = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **g["template"]} for g in GROUPS]


@pytest.mark.parametrize("resource", [CLAIM, *PODS])
def test_the_claim_and_the_pods_fit_the_schemas_of_kubernetes(resource):
    kubernetes_validate.validate(resource, kubernetes_validate.utils.latest_version(), strict=True)


def test_every_volume_that_a_pod_mounts_is_created():
    claims = set()
    for pod in PODS:
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
        for container in pod["spec"]["containers"]:
            mounted = [volumes[mount["name"]] for mount in container.get("volumeMounts", [])]
            claims |= {volume["persistentVolumeClaim"]["claimName"] for volume in mounted}
    assert claims == {CLAIM["metadata"]["name"]}


def test_the_cluster_names_a_ray_that_we_support():
    [ray] = [r for r in map(Requirement, requires("causal-evo")) if r.name == "ray" and not r.marker]
    assert CLUSTER["spec"]["rayVersion"] in ray.specifier


def test_the_slurm_script_parses_and_gives_each_node_all_its_cpus():
    subprocess.run(["bash", "-n", DEPLOY / "slurm.sbatch"], check=True)
    [srun] = re.findall(r"^ *srun .*", (DEPLOY / "slurm.sbatch").read_text(), re.MULTILINE)
    assert '--cpus-per-task="$SLURM_CPUS_PER_TASK"' in srun


@pytest.mark.parametrize(
    ("words", "restarts", "expected"),
    [
        (["run", "a.csv", "--out", "my run"], "0", "run|a.csv|--out|my run"),
        (["run", "a.csv", "--out", "my run"], "1", "resume|my run"),
        (["run", "--out=my run", "a.csv"], "2", "resume|my run"),
        (["run", "a.csv"], "1", "run|a.csv|--out|runs/slurm-7"),  # it had not begun
        (["sweep", "a.yaml", "--out", "my run"], "1", "sweep|a.yaml|--out|my run"),
    ],
)
def test_a_requeued_slurm_job_resumes_its_run(tmp_path, words, restarts, expected):
    stubs = {
        "evo": 'if [ "$1" = status ]; then [ "$2" = "my run" ]; else IFS="|"; echo "$*"; fi',
        "ray": 'mkdir -p ray-7; echo "$*" > ray-7/ray_current_cluster',
        "python": "exit 1",  # no grpcio
        "sleep": "/bin/sleep 0.01",
    }
    for name, script in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = {"JOB_ID": "7", "JOB_NUM_NODES": "1", "CPUS_PER_TASK": "2", "RESTART_COUNT": restarts}
    environment = {f"SLURM_{name}": value for name, value in job.items()}
    environment |= {"PATH": f"{tmp_path}:{os.defpath}", "RAY_TMPDIR": str(tmp_path)}
    called = subprocess.check_output(["bash", DEPLOY / "slurm.sbatch", *words], env=environment, cwd=tmp_path)
    assert called.decode().startswith(f"{expected}|--address|")
    assert "client-server" not in (tmp_path / "ray-7/ray_current_cluster").read_text()
