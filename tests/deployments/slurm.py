"""deploy/slurm.sbatch under Slurm, on three hosts that each offer this machine's first two CPUs.

The job loses a node, and is then requeued.
"""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.chaos_runs import answer, tiny_run, write_table
from tests.deployments.network import Host, build_network, shell
from tests.workers.toys import wait_until

RECIPE = Path(__file__).parents[2] / "deploy/slurm.sbatch"
CONFIG = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge/socket,cred_expire=5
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
NodeName=head,worker1,worker2 CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1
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

    head, _, lost = hosts = [Host(name, folder) for name in ("head", "worker1", "worker2")]
    head.run("slurmctld")
    for host in hosts:
        host.run("slurmd")
    wait_until(lambda: head.run("sinfo", "--noheader", "--format=%D %t").split() == ["3", "idle"], 60)

    table, log, out = write_table(folder / "table.csv"), folder / "job.log", folder / "slurm"
    sbatch = ["sbatch", "--nodes=3", "--cpus-per-task=2", f"--chdir={folder}", f"--output={log}", RECIPE]
    on_other_nodes = ["--set", "execution.resources.cpus=2"]  # the head offers one CPU
    job = head.run(*sbatch, *tiny_run(table, out, 99999), *on_other_nodes).split()[-1]

    def state():
        time.sleep(0.5)
        return head.run("squeue", "--noheader", "--states=all", "--format=%T").strip()

    def generation():
        time.sleep(0.5)
        return max((int(path.stem) for path in out.glob("checkpoints/*.jsonl")), default=0)

    try:
        wait_until(lambda: len(cpus_of_raylets()) == 3 or state() == "FAILED", 180)
        assert cpus_of_raylets() == {"head": 2, "worker1": 2, "worker2": 2}
        wait_until(generation, 180)

        lost.power_off()
        head.run("scontrol", "update", "NodeName=worker2", "State=DOWN", "Reason=test")
        time.sleep(10)  # for Slurm to end whatever it will
        reached = generation()
        wait_until(lambda: generation() > reached, 180)
        assert (state(), set(cpus_of_raylets())) == ("RUNNING", {"head", "worker1"})

        head.run("scontrol", "requeuehold", job)
        shell("ip link delete worker2 || true")
        Host("worker2", folder).run("slurmd")
        wait_until(lambda: state() == "PENDING" and not cpus_of_raylets(), 180)
        last, config = generation() + 2, out / "config.yaml"
        config.write_text(config.read_text().replace("generations: 99999", f"generations: {last}"))
        head.run("scontrol", "release", job)
        wait_until(lambda: state() not in ("PENDING", "RUNNING", "COMPLETING"), 400)
        assert state() == "COMPLETED" and f"Resuming after generation {last - 2}" in log.read_text()
    except AssertionError:
        lines = log.read_text().splitlines() if log.exists() else ["The job did not start."]
        print(*(line for line in lines if not line.startswith("generation ")), sep="\n")
        for file in head.file(f"ray-{job}").glob("session_2*/logs/raylet.err"):
            print(file.read_text()[:2000])
        raise
    wait_until(lambda: not cpus_of_raylets(), 60)
    head.run("evo", *tiny_run(table, folder / "local", last), "--backend", "local")
    assert answer(out, table) == answer(folder / "local", table)
