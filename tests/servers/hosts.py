"""Hosts on a network of their own, made of Linux namespaces. None has a route to anything else.

They share the machine's files, but for the folder `local`, which each has to itself.
"""

import subprocess
from pathlib import Path

_NOBODY = "02:00:00:00:00:99"
_SPACES = "--net", "--mount", "--pid", "--uts"


class Host:
    """`switch` is the first host, which holds the bridge."""

    def __init__(self, folder, number, switch=None):
        self.address = f"10.77.0.{number}"
        self.local = folder / "local"
        own = folder / f"host-{number}"
        for each in (self.local, own):
            each.mkdir(exist_ok=True)
        user = switch.entering("--user") if switch else ["unshare", "--user", "--map-root-user"]
        # Its first process reaps orphans, and takes the others with it once our pipe closes.
        idle = "sh", "-c", "echo; exec 3<&0; cat <&3 & wait $!"
        self._holder = subprocess.Popen(
            [*user, "unshare", *_SPACES, "--fork", "--kill-child", "--mount-proc", *idle],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        refusal = self._holder.stdout.readline().strip()
        assert not refusal, f"the tests need to make namespaces: {refusal}"
        pid = self._holder.pid
        self._pid = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        self.run("mount", "--bind", own, self.local)
        self.run("hostname", f"host-{number}")
        if switch:
            port = f"port{self._pid}"
            peer = "peer", "name", "eth0", "netns", self._pid
            for words in (
                ["add", port, "type", "veth", *peer],
                ["set", port, "master", "eth0", "up"],
            ):
                subprocess.run(
                    [*switch.entering("--user", "--net"), "ip", "link", *words], check=True
                )
        else:
            self.run("ip", "link", "add", "eth0", "address", "02:00:00:00:00:01", "type", "bridge")
        mac = [] if not switch else ["address", f"02:00:00:00:00:{number:02x}"]
        self.run("ip", "link", "set", "eth0", *mac, "up")
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "eth0")

    def entering(self, *spaces):
        """What to put before a command."""
        spaces = spaces or ("--user", *_SPACES)
        return ["nsenter", "--preserve-credentials", "--target", self._pid, *spaces]

    def run(self, *command, **options):
        command = [*self.entering(), *map(str, command)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def processes(self, pattern):
        command = [*self.entering(), "pgrep", "--full", pattern]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    def signal(self, name, pattern):
        self.run("pkill", f"-{name}", "--full", pattern)

    def signal_all(self, name):
        self.run("sh", "-c", f"kill -{name} -1")

    def cut_off(self, *others):
        """Packets vanish, in both directions."""
        for ours, theirs in self._pairs(others):
            ours.run("ip", "neigh", "replace", theirs.address, "lladdr", _NOBODY, "dev", "eth0")

    def mend(self, *others):
        for ours, theirs in self._pairs(others):
            ours.run("ip", "neigh", "del", theirs.address, "dev", "eth0")

    def _pairs(self, others):
        return [pair for other in others for pair in ((self, other), (other, self))]

    def power_off(self):
        subprocess.run(["kill", "-KILL", self._pid], check=False)
        self._holder.communicate()
