#!/usr/bin/env python3
"""conda-install [--with-dependencies] PREFIX SPEC... installs those packages from conda-forge.

Without the flag it leaves what they depend on to Debian.
"""

import argparse
import asyncio
import os

import rattler


async def install(prefix: str, specs: list[str], with_dependencies: bool) -> None:
    channel = os.environ.get("CONDA_CHANNEL") or "conda-forge"
    records = await rattler.solve([channel], specs, virtual_packages=rattler.VirtualPackage.detect())
    names = {spec.split()[0] for spec in specs}
    wanted = [r for r in records if with_dependencies or r.name.normalized in names]
    await rattler.install(wanted, prefix, show_progress=False)


parser = argparse.ArgumentParser()
parser.add_argument("--with-dependencies", action="store_true")
parser.add_argument("prefix")
parser.add_argument("specs", nargs="+")
given = parser.parse_args()
asyncio.run(install(given.prefix, given.specs, given.with_dependencies))
# rattler's threads can crash the interpreter while it shuts down.
os._exit(0)
