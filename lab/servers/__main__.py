"""Installs the named programs and prints their folders, joined for PATH."""

import os
import sys

from lab.servers.tools import tool

print(os.pathsep.join(dict.fromkeys(str(tool(program).parent) for program in sys.argv[1:])))
