"""Many real processes of three users fight over eight GPUs, and are killed and stopped at random."""

import collections
import fcntl
import mmap
import os
import random
import signal
import struct
import subprocess
import time

from support.node import mpi_rank
from support.paths import SYSTEM_PATH

SLOT_BYTES = 40  # of struct Slot in stress_witness.h
MOST_ROUNDS_OF_OTHERS = 10  # how often every other contender may be replaced while one waits
FEW_CONTENDERS = 4
FEWEST_RANKS = 5
USERS = (60001, 60002, 60003)
SHARES = {"1": 60, "1/2": 30, "1/3": 20, "0.2": 12}
SCRIPTS = tuple(f"script-that-{ending}" for ending in ("waits", "leaves", "releases", "becomes-a-job"))
EVERYONE = ("job",) * 6 + SCRIPTS + ("reserver", "rank")


class Stress:
    """With `wait`, the contenders queue. Without, they race, and a stopped process has the directory's lock."""

    def __init__(self, node, holder, libraries, seed, wait, roles=("job",)):
        self.roles = roles
        self.node, self.holder, self.libraries, self.wait = node, holder, libraries, wait
        node.env["LD_LIBRARY_PATH"] = holder.parents[1] / "lib/gpushim/sim"
        self.random = random.Random(seed)
        self.table_path = node.directory / "table"
        self.table_path.write_bytes(bytes(256 * SLOT_BYTES))
        self.table_path.chmod(0o666)
        with self.table_path.open("r+b") as file:
            self.table = mmap.mmap(file.fileno(), 0)
        self.running = {}
        self.stopped = {}
        self.turn = 0
        self.beside_idle_since = {}
        self.counts = collections.Counter()

    def start(self, slot):
        self.turn += 1
        role, library = self.random.choice(self.roles), self.random.choice(self.libraries)
        # `release` cannot tell two reservations of one user on one GPU apart, so each takes whole GPUs.
        share = "1" if role == "reserver" else self.random.choice(list(SHARES))
        env = {"LD_PRELOAD": library, "PATH": f"{library.parents[1]}/bin:{SYSTEM_PATH}", "GPUSHIM_LOG": "error"}
        if role == "rank":
            size = self.random.choice((1, 2, 4, 8))
            env |= mpi_rank(self.random.randrange(size), size)
        else:
            env |= {"GPUSHIM_POLICY": "lock", "GPUSHIM_WAIT": "forever" if self.wait else 0}
            env |= {"GPUSHIM_SHARE": share, "GPUSHIM_GPUS": self.random.choice((1, 1, 1, 1, 2, 3))}
        user = slot % len(USERS) if os.getuid() == 0 else 0
        claim = (slot, self.turn, user, SHARES[share])
        arguments = (self.holder, self.table_path, *claim, self.random.randrange(20000), role)
        process = subprocess.Popen(
            [str(word) for word in arguments],
            env=self.node.environment(env),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            user=USERS[user] if os.getuid() == 0 else None,
            umask=0o077,
        )
        process.turn, process.role, process.events = self.turn, role, b""
        os.set_blocking(process.stdout.fileno(), False)
        self.running[slot] = process

    def disturb(self):
        slot = self.random.choice(list(self.running))
        process = self.running[slot]
        # A reservation would outlive its killed owner by an hour.
        if self.random.random() < 0.5 and process.role != "reserver":
            self.table[slot * SLOT_BYTES : slot * SLOT_BYTES + 8] = struct.pack("Q", process.turn)
            process.kill()
        else:
            process.send_signal(signal.SIGSTOP)
            self.stopped[process] = time.monotonic() + self.random.uniform(0, 0.1)
            self.counts["stopped"] += 1

    @staticmethod
    def has_ended(process):
        """With all that it started, which share its output."""
        if process.poll() is None:
            return False
        while events := process.stdout.read():
            process.events += events
        return events is not None

    def reap(self):
        """Returns how many have ended."""
        for process, until in list(self.stopped.items()):
            if time.monotonic() > until:
                process.send_signal(signal.SIGCONT)
                del self.stopped[process]
        ended = [slot for slot, process in self.running.items() if self.has_ended(process)]
        for slot in ended:
            process = self.running.pop(slot)
            process.stdout.close()
            self.counts.update(process.events.decode().splitlines())
            if process.returncode != 0:
                self.counts["killed" if process.returncode == -signal.SIGKILL else f"status {process.returncode}"] += 1
        return len(ended)

    def watch_the_queue(self, contenders):
        """Two properties of the waiters that `status` shows. A job lasts 20 ms, and so both limits are generous."""
        status, now = self.node.status(), time.monotonic()
        idle = {gpu["uuid"] for gpu in status["gpus"] if not gpu["leases"]}
        beside_idle = [
            entry["id"] for entry in status["queue"] if len(idle & set(entry["candidates"])) >= entry["gpus"]
        ]
        self.beside_idle_since = {waiter: self.beside_idle_since.get(waiter, now) for waiter in beside_idle}
        if any(now - since > 30 for since in self.beside_idle_since.values()):
            self.counts["waited beside idle GPUs"] += 1
        for process in self.running.values():
            if process.poll() is None and self.turn - process.turn > MOST_ROUNDS_OF_OTHERS * contenders:
                self.counts["starved"] += 1

    def crowd(self, contenders):
        """How many should run now. A launch is refused while other users lease the GPUs, so ranks need lulls."""
        is_lull = "rank" in self.roles and self.turn // (2 * contenders) % 2 == 1
        return FEW_CONTENDERS if is_lull else contenders

    def goes_on(self, acquisitions):
        """Ranks win by luck, so a run lasts until some have, or until it is plain that none will."""
        lacks_ranks = "rank" in self.roles and self.counts["ranked"] < FEWEST_RANKS
        return self.counts["acquired"] < acquisitions * (10 if lacks_ranks else 1)

    def run(self, contenders, acquisitions):
        """Stops early at a double booking. Fails if nobody gets anywhere for a minute."""
        directory = os.open(self.node.leases, os.O_RDONLY)
        if not self.wait:
            fcntl.flock(directory, fcntl.LOCK_EX)
        last_progress = next_look = time.monotonic()
        try:
            while self.running or self.goes_on(acquisitions):
                for slot in range(self.crowd(contenders) if self.goes_on(acquisitions) else 0):
                    if slot not in self.running:
                        self.start(slot)
                        if self.random.random() < 0.1:
                            self.disturb()
                if self.reap():
                    last_progress = time.monotonic()
                if self.wait and time.monotonic() > next_look:
                    self.watch_the_queue(contenders)
                    next_look = time.monotonic() + 0.5
                if any(self.counts[fault] for fault in ("overbooked", "starved", "waited beside idle GPUs")):
                    break
                assert time.monotonic() - last_progress < 60, f"{len(self.running)} waiters are stuck"
                time.sleep(0.002)
        finally:
            for process in self.running.values():
                process.kill()
                process.wait()
                process.stdout.close()
            os.close(directory)
        return self.counts
