"""conda_install.py FOLDER PACKAGE ...: installs from conda-forge, where there is no micromamba."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder, *packages):
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
