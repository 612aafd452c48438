"""What scripts/setup asks of apt, on a made-up machine whose package tools are mocks."""

import json
import shutil
import subprocess
import sys

import pytest

from support.server import ROOT

OLD, NEW = "15.1-1", "15.9-1"
HEADERS = "postgresql-server-dev-15"
# One program plays every tool that could change the machine, and records each call.
MOCK = """
import json, pathlib, sys

home = pathlib.Path(sys.argv[0]).parents[1]
machine = json.loads((home / "machine.json").read_text())
tool, args = pathlib.Path(sys.argv[0]).name, sys.argv[1:]
words = [arg for arg in args if not arg.startswith(("-", "APT::", "DPkg::"))]
with open(home / "calls", "a") as calls:
    print(tool, *args, file=calls)

if tool == "dpkg-query":
    version = machine["installed"].get(args[-1]) or sys.exit(1)
    print(version if "Version" in args[-2] else "installed")
elif tool == "pg_config":
    answers = {"--bindir": "/usr/lib/postgresql/15/bin", "--pgxs": __file__}
    print(answers.get(args[0], "PostgreSQL 15.1"))
elif tool == "id":
    print(0)
elif tool == "apt-get" and "--simulate" in args:
    for name in words[1:]:
        if name in machine["unknown"]:
            sys.exit(f"E: Unable to locate package {name}")
        print(f"Inst {name} (1 Debian [amd64])", *machine["changes"].get(name, []), sep="\\n")
elif tool == "apt-get" and words[0] == "download":
    for name in words[1:]:
        pathlib.Path(f"{name}.deb").touch()
elif tool == "apt-get" and words[0] == "install":
    machine["installed"] |= {name.partition("=")[0]: "1" for name in words[1:]}
    (home / "machine.json").write_text(json.dumps(machine))
elif tool == "tee":
    print("written:", sys.stdin.read().strip(), file=open(home / "calls", "a"))
if tool in ("apt-get", "uv") and "--simulate" not in args:
    print("an installer's chatter")
    print("an installer's complaint", file=sys.stderr)
    sys.exit(tool == machine["failing"])
"""
TOOLS = (
    "apt-get",
    "apt-cache",
    "dpkg-query",
    "dpkg-deb",
    "pg_config",
    "id",
    "nvidia-smi",
    "tee",
    "ln",
)
HARMLESS = ("bash", "env", "awk", "sed", "grep", "dirname", "mkdir", "rm", "touch")


@pytest.fixture
def setup(tmp_path):
    """Run a task where an old server is installed. Return its outcome and what it changed."""
    for folder in "bin", "scripts", "build/venv/bin":
        (tmp_path / folder).mkdir(parents=True)
    for name in "setup", "packages":
        shutil.copy(ROOT / "scripts" / name, tmp_path / "scripts")
    for name in (*TOOLS, "uv"):
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable} -S{MOCK}")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "build/venv/bin/uv").write_text('#!/bin/sh\nexec uv "$@"')
    (tmp_path / "build/venv/bin/uv").chmod(0o755)
    for name in HARMLESS:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def run(task, changes=None, unknown=(), installed=(), failing=None, server=True):
        present = dict.fromkeys([*["postgresql-15"] * server, *installed], OLD)
        machine = {"installed": present, "changes": changes or {}, "unknown": unknown}
        machine["failing"] = failing
        (tmp_path / "machine.json").write_text(json.dumps(machine))
        (tmp_path / "calls").write_text("")
        if not server:  # These would otherwise reach into this machine's /etc.
            for name in "mkdir", "rm":
                (tmp_path / "bin" / name).unlink()
                shutil.copy(tmp_path / "bin/tee", tmp_path / "bin" / name)
        done = subprocess.run(
            [tmp_path / "scripts/setup", task],
            env={"PATH": str(tmp_path / "bin")},
            capture_output=True,
            text=True,
        )
        return done, (tmp_path / "calls").read_text().splitlines()

    return run


def asked(calls, action):
    """The packages that apt was really told to install or download."""
    real = [call for call in calls if call.startswith("apt-get") and "--simulate" not in call]
    return {name for call in real for name in call.partition(f" {action} ")[2].split()} - {"-y"}


def test_takes_the_headers_of_the_installed_version(setup):
    done, calls = setup("build", {HEADERS: [f"Inst postgresql-15 [{OLD}] ({NEW} Debian)"]})
    assert done.returncode == 0, done.stderr
    assert {name for name in asked(calls, "install") if "postgres" in name} == {f"{HEADERS}={OLD}"}
    assert all("Upgrade-By-Source-Package=false" in call for call in calls if " install " in call)


def test_takes_newer_headers_if_they_leave_the_server_alone(setup):
    changes = {HEADERS: [f"Inst libpq5 [{OLD}] ({NEW} Debian)"]}
    done, calls = setup("build", changes, unknown=[f"{HEADERS}={OLD}"])
    assert done.returncode == 0, done.stderr
    assert HEADERS in asked(calls, "install")


@pytest.mark.parametrize(
    "change",
    [
        f"Inst postgresql-15 [{OLD}] ({NEW} Debian [amd64])",
        "Inst postgresql-common [240] (248 Debian [all])",
        "Remv postgresql-13 [13.1-1]",
    ],
)
def test_stops_rather_than_change_a_server(setup, change):
    done, calls = setup("build", {HEADERS: [change]}, unknown=[f"{HEADERS}={OLD}"])
    assert done.returncode == 1
    assert f"would upgrade or remove {change.split()[1]}," in done.stderr
    assert not any("postgres" in name for name in asked(calls, "install"))


def test_the_tests_get_no_daemon_and_no_upgrade(setup):
    changes = {
        "postgresql-15-cron": [f"Inst postgresql-15 [{OLD}] ({NEW} Debian)"],
        "pgbouncer": ["Inst libevent-2.1-7 (2 Debian)", "Inst libc6 [1] (2 Debian)"],
    }
    done, calls = setup("test", changes, installed=[HEADERS])
    assert done.returncode == 0, done.stderr
    assert "going on without postgresql-15-cron" in done.stderr
    installed = asked(calls, "install")
    assert {"postgresql-15-pgtap", "chromium-headless-shell"} <= installed
    assert not {"postgresql-15-cron", "pgbouncer", "chromium", "libevent-2.1-7"} & installed
    assert asked(calls, "download") == {"pgbouncer", "libevent-2.1-7"}


def test_the_demo_unpacks_its_text_once_and_does_without_pytorch(setup):
    done, calls = setup("demo", installed=[HEADERS])
    assert done.returncode == 0, done.stderr
    assert "dict-foldoc" in asked(calls, "download") - asked(calls, "install")
    assert [call.split()[-1] for call in calls if call.startswith("uv ")] == ["./python"]
    assert not asked(setup("demo", installed=[HEADERS])[1], "download")


def test_a_missing_server_comes_without_a_cluster(setup):
    done, calls = setup("build", server=False)
    assert done.returncode == 0, done.stderr
    server = next(n for n, call in enumerate(calls) if call.endswith("-y postgresql-15"))
    assert "written: create_main_cluster = false" in calls[:server]
    assert calls[server + 1 :].count("rm -f /etc/postgresql-common/createcluster.d/pg_curate.conf")
    assert {"gcc", "libicu-dev", f"{HEADERS}=1"} <= asked(calls, "install")


@pytest.mark.parametrize("failing", [None, "apt-get", "uv"])
def test_an_installer_is_heard_only_if_it_fails(setup, failing):
    done, _ = setup("demo", installed=[HEADERS], failing=failing)
    assert (done.returncode, done.stdout) == (bool(failing), "")
    assert ("chatter" in done.stderr, "complaint" in done.stderr) == (bool(failing),) * 2
