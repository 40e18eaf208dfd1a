"""How many workers a run starts."""

import os

import pytest

from chunker.workers import usable_cpus


@pytest.mark.parametrize(
    ("files", "env", "cpus"),
    [
        ({}, {}, 8),
        ({}, {"SLURM_CPUS_PER_TASK": "3", "SLURM_CPUS_ON_NODE": "6"}, 3),
        ({}, {"SLURM_CPUS_ON_NODE": "6"}, 6),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "150000 100000"}, {}, 2),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, {}, 8),
        (
            {
                "proc/self/cgroup": "4:cpu,cpuacct:/",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            {},
            4,
        ),
    ],
)
def test_workers_stay_within_affinity_cgroup_and_slurm(project, monkeypatch, files, env, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "environ", env)
    for name, content in files.items():
        project.write(name, content)
    assert usable_cpus(project.folder) == cpus
