"""deploy/slurm.sbatch under Slurm, on two hosts that each offer this machine's first two CPUs."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.chaos_runs import answer, tiny_run, write_table
from tests.deployments.network import Host, build_network
from tests.workers.toys import wait_until

RECIPE = Path(__file__).parents[2] / "deploy/slurm.sbatch"
CONFIG = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge/socket
StateSaveLocation={folder}/disk
SlurmdSpoolDir={folder}/disk/spool
SlurmctldPidFile={folder}/disk/slurmctld.pid
SlurmdPidFile={folder}/disk/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=head,worker1 CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def cpus_of_raylets():
    time.sleep(0.5)  # a look at every process is dear
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "raylet":
                found[process.environ()["SLURMD_NODENAME"]] = len(process.cpu_affinity())
    return found


def check(folder):
    build_network(folder)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    (folder / "munge").mkdir()
    (folder / "munge/key").write_bytes(os.urandom(128))
    (folder / "munge/key").chmod(0o600)
    folder.chmod(0o755)
    files = [f"--{name}-file={folder}/munge/{name}" for name in ("key", "log", "pid", "seed")]
    subprocess.run(["munged", f"--socket={folder}/munge/socket", *files], check=True)

    head, worker = Host("head", folder), Host("worker1", folder)
    head.run("slurmctld")
    for host in (head, worker):
        host.run("slurmd")
    wait_until(lambda: head.run("sinfo", "--noheader", "--format=%D %t").split() == ["2", "idle"], 60)

    table, log = write_table(folder / "table.csv"), folder / "job.log"
    sbatch = ["sbatch", "--nodes=2", "--cpus-per-task=2", f"--chdir={folder}", f"--output={log}", RECIPE]
    on_second_node = ["--set", "execution.resources.cpus=2"]  # the head offers one CPU
    head.run(*sbatch, *tiny_run(table, folder / "slurm", 3), *on_second_node)
    local = head.start(
        "evo", *tiny_run(table, folder / "local", 3), "--backend", "local", stdout=subprocess.DEVNULL
    )

    def state():
        return head.run("squeue", "--noheader", "--states=all", "--format=%T").strip()

    try:
        wait_until(lambda: len(cpus_of_raylets()) == 2 or state() == "FAILED", 180)
        assert cpus_of_raylets() == {"head": 2, "worker1": 2}
        wait_until(lambda: not cpus_of_raylets(), 180)
        wait_until(lambda: state() not in ("RUNNING", "COMPLETING"), 60)
        assert state() == "COMPLETED"
    except AssertionError:
        print(log.read_text() if log.exists() else "The job did not start.")
        raise
    assert "Running on 1 worker" in log.read_text()
    assert local.wait(120) == 0
    assert answer(folder / "slurm", table) == answer(folder / "local", table)
