#!/usr/bin/env python3
"""conda-install PREFIX SPEC... installs those packages from conda-forge, and leaves what they depend on to Debian."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    channel = os.environ.get("CONDA_CHANNEL") or "conda-forge"
    records = await rattler.solve([channel], specs, virtual_packages=rattler.VirtualPackage.detect())
    names = {spec.split()[0] for spec in specs}
    await rattler.install([r for r in records if r.name.normalized in names], prefix, show_progress=False)


asyncio.run(install(sys.argv[1], sys.argv[2:]))
