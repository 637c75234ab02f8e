"""The Slurm script and the Kubernetes manifest, as far as they can be tried without either system."""

import os
import subprocess
import tomllib

import yaml
from cluster import run_baton
from paths import BUILD, ROOT

EXAMPLES = ROOT / "config/install"
PLAN_FLAGS = ["--gpu-memory", "80GB", "--model", ROOT / "config/shapes/llama-3.1-8b"]


def test_the_slurm_job_has_a_key_that_only_its_user_can_read(tmp_path):
    for name, script in {"scontrol": "echo host-1 host-2", "srun": "true"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    keys = set()
    for job in "12":
        variables = {"SLURM_JOB_ID": job, "SLURM_JOB_NODELIST": "host-[1-2]"}
        variables["PATH"] = f"{tmp_path}:{BUILD}:{os.environ['PATH']}"
        subprocess.run(["bash", EXAMPLES / "slurm.sh", "org/model"], cwd=tmp_path, env=variables, check=True)
        folder = tmp_path / f"baton-{job}"
        assert [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077] == []
        server = tomllib.loads((folder / "cluster.toml").read_text())["server"]
        keys.add((folder / server["api_key_file"]).read_text())
    assert len(keys) == 2
    assert all(len(key) >= 32 for key in keys)
    result = run_baton("check", folder / "cluster.toml", *PLAN_FLAGS)
    assert result.returncode == 0, result.stderr


def test_the_kubernetes_front_takes_its_keys_from_a_secret_and_the_workers_get_gpus(tmp_path):
    documents = yaml.safe_load_all((EXAMPLES / "kubernetes.yaml").read_text())
    objects = {(each["kind"], each["metadata"]["name"]): each for each in documents}
    (tmp_path / "baton.toml").write_text(objects["ConfigMap", "baton"]["data"]["baton.toml"])
    result = run_baton("check", tmp_path / "baton.toml", *PLAN_FLAGS)
    assert result.returncode == 0, result.stderr

    front, worker = (objects["StatefulSet", name]["spec"]["template"]["spec"] for name in ("front", "worker"))
    key_file = "/etc/baton/" + tomllib.loads((tmp_path / "baton.toml").read_text())["server"]["api_key_file"]
    mounts = {mount["mountPath"]: mount["name"] for mount in front["containers"][0]["volumeMounts"]}
    (volume,) = [each for each in front["volumes"] if each["name"] == mounts[os.path.dirname(key_file)]]
    assert volume["secret"]["defaultMode"] & 0o007 == 0
    assert worker["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in (front, worker))
