"""`chunker submit` on a real Slurm. These tests submit jobs, so they run only where SLURM_CONF is set."""

import json
import os
import subprocess
import time

import pytest

import chunker
from tests.cluster import needs_slurm
from tests.support import SHORT_BERT, Project, code_blocks, like_a_clone, random_rows, snapshot

pytestmark = pytest.mark.slow


@pytest.fixture
def project(project):
    return project.configure(name=SHORT_BERT)


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def wait_until_gone(job):
    deadline = time.monotonic() + 180
    while job in slurm("squeue", "--noheader", "--format=%F").split():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def with_units(project, units, **options):
    for seed in range(units):
        project.write(f"data/{seed:03}.jsonl", random_rows(2, 30, seed))
    return project.configure(input={"path": "data"}, slurm=options)


def clean_run(project, folder):
    chunker.run(project.config, overrides={"output.path": str(folder)})
    return snapshot(folder)


def test_a_dry_run_prints_the_script_and_writes_nothing(project):
    with_units(project, 4, tasks=3, max_parallel=2, time="1:30:00", cpus_per_task=2, exclusive=True, comment='a "b"')
    before = snapshot(project.folder)
    lines = project.invoke("submit", project.config, "--dry-run").stdout.splitlines()
    options = ["array=0-2%2", "time=1:30:00", "cpus-per-task=2", "exclusive", "requeue", r'comment="a \"b\""']
    assert {f"#SBATCH --{option}" for option in options} <= set(lines)
    assert snapshot(project.folder) == before


def test_the_script_keeps_paths_as_text_and_needs_no_config_file(tmp_path):
    project = with_units(Project(tmp_path / "a 'b' \"c\" $HOME ${X} `d` \U0001f6a2"), 2, tasks=1)
    script = project.invoke("submit", project.config, "--dry-run").stdout
    project.config.unlink()
    subprocess.run(["sh"], input=script.encode(), env=os.environ | {"SLURM_ARRAY_TASK_ID": "0"}, cwd="/", check=True)
    assert len(set(chunker.load(project.output)["sample_index"])) == 4


def test_without_slurm_the_message_says_so(project):
    done = with_units(project, 1).cli("submit", project.config, env={"PATH": str(project.folder)}, code=1)
    assert "sbatch was not found" in done.stderr


@needs_slurm
def test_an_array_completes_the_output_and_keeps_a_log_per_task(tmp_path):
    project = with_units(Project(tmp_path / "a 'b' \"c\" $HOME 100%j #é"), 5, tasks=2, time="5", job_name="a b")
    result = project.invoke_json("submit", project.config, "--wait")
    assert (result["complete"], result["submitted_tasks"]) == (True, [0, 1])
    assert sorted(os.listdir(result["logs"])) == [f"task-{result['job_id']}_{task}.log" for task in (0, 1)]
    assert snapshot(project.output) == clean_run(project, tmp_path / "clean")
    assert "Nothing to submit" in project.invoke("submit", project.config, "--wait").stdout


@needs_slurm
def test_the_config_beats_the_environment(project):
    with_units(project, 1, time="7", job_name="mine", exclusive=False, hold=True)
    env = {"SBATCH_TIMELIMIT": "3", "SBATCH_JOB_NAME": "other", "SBATCH_OUTPUT": "other.log", "SBATCH_EXCLUSIVE": ""}
    job = json.loads(project.cli("submit", project.config, "--json", env=env).stdout)["job_id"]
    described = slurm("scontrol", "show", "job", job)
    slurm("scancel", job)
    for fact in ("TimeLimit=00:07:00", "JobName=mine", "out.logs/task-", "OverSubscribe=OK"):
        assert fact in described


@needs_slurm
def test_a_cancelled_task_alone_is_submitted_again(project, tmp_path):
    with_units(project, 6, tasks=3).configure(output={"layout": "compact"})
    job = project.invoke_json("submit", project.config, "--set", "slurm.hold=true")["job_id"]
    again = project.invoke_json("submit", project.config)
    assert (again["job_id"], again["queued_tasks"]) == (None, [0, 1, 2])
    assert f"scancel {job}" in project.invoke("submit", project.config, "--set", "windows.stride=2", code=3).stderr

    waiting = project.start("submit", project.config, "--wait")
    assert "waiting for 3 tasks" in waiting.stderr.readline()
    slurm("scancel", f"{job}_1")
    slurm("scontrol", "release", f"{job}_0,{job}_2")
    assert "2 units not done" in waiting.communicate()[1]
    assert waiting.returncode == 1

    assert project.invoke_json("submit", project.config, "--wait")["submitted_tasks"] == [1]
    assert snapshot(project.output) == clean_run(project, tmp_path / "clean")


@needs_slurm
def test_a_task_that_is_requeued_while_it_runs_resumes(project, tmp_path):
    with_units(project, 300, tasks=1)
    result = project.invoke_json("submit", project.config)
    job, work = result["job_id"], project.output / ".chunker.work"
    deadline = time.monotonic() + 120
    while not any(work.glob("*.arrow")):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    slurm("scontrol", "requeue", f"{job}_0")
    # Slurm makes a requeued job wait for two minutes.
    while slurm("squeue", "--noheader", "--format=%T", "--jobs", job).strip() != "PENDING":
        assert time.monotonic() < deadline
        time.sleep(0.2)
    # A node drops a job that starts again within the second in which it was stopped.
    slurm("scontrol", "update", f"jobid={job}_0", "starttime=now+3")
    wait_until_gone(job)
    assert (project.folder / "out.logs" / f"task-{job}_0.log").read_text().count("of 300 units on") == 2
    assert snapshot(project.output) == clean_run(project, tmp_path / "clean")


@needs_slurm
def test_the_clusters_array_limit_is_respected(project):
    (limit,) = [line.split()[-1] for line in slurm("scontrol", "show", "config").splitlines() if "MaxArraySize" in line]
    if int(limit) > 1001:
        pytest.skip("the limit is too high to reach")
    with_units(project, int(limit) + 5, tasks=100_000, hold=True)
    result = project.invoke_json("submit", project.config)
    slurm("scancel", result["job_id"])
    assert result["submitted_tasks"] == list(range(int(limit)))


@needs_slurm
def test_what_sbatch_refuses_is_passed_on(project):
    done = with_units(project, 1, partition="nowhere").invoke("submit", project.config, code=1)
    assert "invalid partition" in done.stderr.lower()


@needs_slurm
def test_the_manuals_own_script(project, tmp_path):
    script = with_units(project, 6).write("job.sh", code_blocks("docs/batch-jobs.md", "sbatch")[0])
    env = like_a_clone(project.folder)
    wait_until_gone(
        subprocess.check_output(["sbatch", "--parsable", script], cwd=project.folder, env=env, text=True).strip()
    )
    assert snapshot(project.output) == clean_run(project, tmp_path / "clean")


@needs_slurm
def test_a_dry_run_needs_no_working_cluster(project):
    done = with_units(project, 1).cli("submit", project.config, "--dry-run", env={"SLURM_CONF": os.devnull})
    assert done.stdout.startswith("#!/bin/sh")
    assert "ignores the cluster's array limit" in done.stderr


@pytest.mark.parametrize("name", ["chunker.py", "tokenize.py"])
def test_tasks_import_nothing_from_the_folder_that_they_start_in(project, name):
    script = with_units(project, 1, tasks=1).invoke("submit", project.config, "--dry-run").stdout
    project.write(name, "raise SystemExit")
    env = os.environ | {"SLURM_ARRAY_TASK_ID": "0"}
    subprocess.run(["sh"], input=script.encode(), env=env, cwd=project.folder, check=True)
    assert len(chunker.load(project.output))


@pytest.mark.parametrize("option", ["quiet", "test_only", "help"])
def test_options_that_hide_the_jobs_id_are_refused(project, option):
    assert "job's id" in with_units(project, 1, **{option: True}).invoke("submit", project.config, code=2).stderr


@needs_slurm
def test_jobs_are_seen_whatever_squeue_is_told_by_the_environment(project):
    job = with_units(project, 2, tasks=2, hold=True).ask("submit", project.config)["job_id"]
    done = project.cli("submit", project.config, "--json", env={"SQUEUE_STATES": "RUNNING", "SQUEUE_PARTITION": "x"})
    slurm("scancel", job)
    assert json.loads(done.stdout)["queued_tasks"] == [0, 1]


def test_a_job_on_another_cluster_is_looked_for_there(project):
    """A second cluster needs Slurm's database, so scripts stand in, which answer as Slurm's manual says."""
    scripts = {"sbatch": "echo '7;far'", "squeue": '[ "$1" = --clusters=far ] && printf "CLUSTER: far\\n7 0\\n"; true'}
    for name, script in (scripts | {"scontrol": "true"}).items():
        project.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    with_units(project, 1, clusters="far")
    first, second = (
        json.loads(project.cli("submit", project.config, "--json", env={"PATH": str(project.folder / "bin")}).stdout)
        for _ in range(2)
    )
    assert (first["job_id"], second["job_id"], second["queued_tasks"]) == ("7", None, [0])
