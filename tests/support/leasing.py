"""Scripts, waiters and other users, for the tests of holds and of the queue."""

import pwd
import re
from pathlib import Path

from support.node import read_line, wait_until
from support.paths import need_root, wordings

ALICE, BOB, CAROL = 60001, 60002, 60003
BUSY = 75
SHOW = "printenv CUDA_VISIBLE_DEVICES"


def with_other_users(node, public_build):
    need_root()
    node.use(public_build)
    return node


def account(uid):
    return pwd.getpwuid(uid).pw_name


def job(node, flags="--lock"):
    """For a script(). It reports its GPUs, and runs until it reads a line."""
    return f"gpushim exec {flags} -- {node.build.program('client')} init list hold <&3"


def script(node, text, **options):
    """Descriptor 3 is its input, since the shell gives background jobs none."""
    return node.start("bash", "-c", f"exec 3<&0; {text}", **options)


def go_on(process):
    print(file=process.stdin, flush=True)


def try_lease(node, *flags, **options):
    """The GPUs that a new job would get; None if it is refused because they are held."""
    result = node.gpushim("exec", "--lock", *flags, "--", *SHOW.split(), **options)
    assert result.returncode in (0, BUSY), result.stderr
    return result.stdout.strip() if result.returncode == 0 else None


def waiter(node, *flags, command=None, **options):
    """Returns once it has said that it is in the queue."""
    command = command or (node.build.program("client"), "init", "list", "hold")
    process = node.start(node.build.command, "exec", "--lock", "--wait", *flags, "--", *command, **options)
    assert "waiting for" in read_line(process.stderr)
    return process


def queue(node):
    return [entry["pid"] for entry in node.status()["queue"]]


def kinds(node, gpu):
    return sorted(lease["kind"] for lease in node.status()["gpus"][gpu]["leases"])


def wait_for_kinds(node, gpu, *expected):
    wait_until(lambda: kinds(node, gpu) == sorted(expected))


def keepers(node):
    def holds_lease(process):
        try:
            return (process / "comm").read_text() == "gpushim-keeper\n" and str(node.leases) in (
                process / "environ"
            ).read_text()
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if holds_lease(process)]


def inotify_instances(pid):
    def is_inotify(link):
        try:
            return str(link.readlink()) == "anon_inode:inotify"
        except FileNotFoundError:
            return False

    return sum(map(is_inotify, Path(f"/proc/{pid}/fd").iterdir()))


def assert_says(text, code):
    """That `text` has the catalogue's message with this code, whatever fills its gaps."""
    catalogue = wordings()
    causes = re.findall(rf'Message \w+\{{"{code}",\s*"(.*)",', catalogue)
    patterns = [".*".join(map(re.escape, cause.split("{}"))) for cause in causes]
    assert any(re.search(pattern, text) for pattern in patterns), text
