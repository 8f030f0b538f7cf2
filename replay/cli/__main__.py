import sys

from replay.cli.main import program

sys.exit(program())
