"""Hosts as network namespaces on a bridge, inside the tests' own namespace, which reaches nothing else."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.processes import Started, answers
from support.sweeps import wait_for

BRIDGE = "10.77.0.1"  # the tests' own address


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


class Host:
    def __init__(self, name, number, keeper):
        self.name, self.address = name, f"10.77.0.{number}"
        self.prefix = ["nsenter", "--target", str(keeper.pid), "--net", "--uts"]

    def run(self, script):
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True)

    @contextmanager
    def cut_from(self, *peers):
        """Each is an address, or an address and a port. Packets vanish, and nothing says so."""
        rules = ["add table ip cut"]
        for hook, end in (("output", "d"), ("input", "s")):
            rules.append(f"add chain ip cut {hook} {{ type filter hook {hook} priority 0; }}")
            for address, _, port in (peer.partition(":") for peer in peers):
                only = f"tcp {end}port {port}" if port else ""
                rules.append(f"add rule ip cut {hook} ip {end}addr {address} {only} counter drop")
        self.run(f"nft '{'; '.join(rules)}'")
        try:
            yield
            self.run("nft list table ip cut | grep -q 'packets [1-9]'")  # the link was in use
        finally:
            self.run("nft delete table ip cut")


@contextmanager
def hosts(folder, *names):
    with ExitStack() as stack:
        shell(
            f"ip link add lan type bridge; ip address add {BRIDGE}/24 dev lan; ip link set lan up"
        )
        stack.callback(shell, "ip link delete lan")
        made = []
        for number, name in enumerate(names, 2):
            keep = ["unshare", "--net", "--uts", "sh", "-c", "echo ready; exec sleep infinity"]
            keeper = stack.enter_context(Started(keep, folder / f"{name}.keeper"))
            wait_for(keeper.output)
            shell(
                f"ip link add {name} type veth peer eth0 netns {keeper.pid}; "
                f"ip link set {name} master lan up"
            )
            made.append(host := Host(name, number, keeper))
            host.run(
                f"hostname {name}; ip address add {host.address}/24 dev eth0; "
                "ip link set eth0 up; ip link set lo up"
            )
        yield made


@contextmanager
def bucket(folder, address):
    """SeaweedFS with the bucket `runs`. Gives the variables that lead to it."""
    Path(folder, "weed").mkdir()
    weed = ["weed", "server", "-s3", f"-dir={folder}/weed", f"-ip={address}", "-volume.port=8081"]
    weed += ["-master.volumeSizeLimitMB=64", "-volume.max=100"]
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "s3cr3t-of-the-bucket"}
    with Started(weed, Path(folder, "weed.log"), keys):
        wait_for(lambda: answers(f"http://{address}:8333/status"))
        create = b"s3.bucket.create -name runs"
        subprocess.run(["weed", "shell", f"-master={address}:9333"], input=create, check=True)
        yield keys | {
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{address}:8333",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
