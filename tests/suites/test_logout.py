"""Detached jobs and reservations at a logout, under a real systemd and logind in a container."""

import json
import shutil

import pytest
from support.node import own_lines, wait_until
from support.paths import need, need_root
from support.podman import private_store

LOGIN = """
gpushim run --detach -- sleep 300 >/dev/null
gpushim acquire --for 1h >/dev/null
setsid sleep 301 >/dev/null 2>&1 &
"""


def make_root(root, kills):
    """The host's /usr is mounted read-only, and /etc has only what systemd and a login need."""
    for name in ("usr", "etc/systemd/system", "var/lib", "home/alice"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("pam.d", "security"):
        shutil.copytree(f"/etc/{name}", root / "etc" / name)
    for name in ("ld.so.cache", "os-release", "login.defs"):
        shutil.copy(f"/etc/{name}", root / "etc")
    users = {"root": 0, "messagebus": 100, "alice": 1000}
    files = {
        "passwd": "".join(f"{user}:x:{uid}:{uid}::/home/{user}:/bin/sh\n" for user, uid in users.items()),
        "group": "".join(f"{user}:x:{uid}:\n" for user, uid in users.items()),
        "shadow": "".join(f"{user}:*:20000::::::\n" for user in users),
        "machine-id": "0123456789abcdef0123456789abcdef\n",
        "systemd/logind.conf": f"[Login]\nKillUserProcesses={kills}\nUserStopDelaySec=0\n",
        "systemd/system/test.target": "[Unit]\nWants=dbus.service systemd-logind.service\n"
        "Wants=systemd-user-sessions.service\n",
    }
    for name, text in files.items():
        (root / "etc" / name).write_text(text)
    shutil.chown(root / "home/alice", 1000)


class Machine:
    def __init__(self, node):
        self.node = node
        self.variables = [
            f"{name}={node.env[name]}" for name in node.env if name.startswith(("GPUSHIM", "LD_", "PATH"))
        ]

    def podman(self, *words, check=True):
        return self.node.run("podman", *words, check=check)

    def run(self, *command, check=True):
        return self.podman("exec", "machine", *command, check=check)

    def log_in(self, script):
        """Returns when logind has closed the session."""
        exports = " ".join(f"'{variable}'" for variable in self.variables)
        result = self.run("runuser", "-l", "alice", "-c", f"export {exports}; {script}")
        wait_until(lambda: "State=active" not in self.run("loginctl", "show-user", "alice", check=False).stdout)
        return result

    def is_running(self, command):
        return self.run("pgrep", "-fx", command, check=False).returncode == 0

    def gpushim(self, *words):
        return self.run("env", "HOME=/home/alice", self.node.build.command, *words).stdout

    def job_states(self):
        return [job["state"] for job in json.loads(self.gpushim("jobs", "--json"))["jobs"]]


@pytest.fixture
def boot(make_node, public_build):
    need_root()
    need("podman")
    node = make_node("--gpus", 2)
    node.use(public_build)
    node.env.update(private_store(node.directory))
    machine = Machine(node)

    def start(kills):
        make_root(node.directory / "machine", kills)
        mounts = [f"--volume={path}:{path}:ro" for path in ("/usr", public_build.root)]
        mounts += [f"--volume={path}:{path}" for path in (node.root, node.leases)]
        root = ("--rootfs", node.directory / "machine", "/lib/systemd/systemd", "--unit=test.target")
        machine.podman("run", "--detach", "--name=machine", "--systemd=always", *mounts, *root)
        wait_until(lambda: machine.run("systemctl", "is-active", "systemd-logind", check=False).returncode == 0)
        return machine

    yield start
    machine.podman("rm", "--force", "--time=0", "machine", check=False)


def test_they_leave_the_session_of_a_user_who_lingers(boot):
    machine = boot(kills="yes")
    machine.run("loginctl", "enable-linger", "alice")
    assert own_lines(machine.log_in(LOGIN).stderr) == []
    wait_until(lambda: not machine.is_running("sleep 301"))
    assert machine.node.held() == [0, 1] and machine.job_states() == ["running"]


def test_otherwise_the_submission_says_so_and_the_job_counts_as_lost(boot):
    machine = boot(kills="yes")
    lines = own_lines(machine.log_in(LOGIN).stderr)
    assert len(lines) == 2 and all("will not survive" in line and "enable-linger" in line for line in lines)
    wait_until(lambda: machine.node.held() == [])
    assert machine.job_states() == ["lost"]
    assert "shutdown or a logout" in machine.gpushim("logs", "*")


def test_where_logind_kills_nothing_they_stay_and_nothing_is_said(boot):
    machine = boot(kills="no")
    assert own_lines(machine.log_in(LOGIN).stderr) == []
    assert machine.is_running("sleep 301") and machine.node.held() == [0, 1]
