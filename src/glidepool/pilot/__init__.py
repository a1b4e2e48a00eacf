"""The pilot: runs commands on a node and reports. Standard library only, Python 3.9 or newer."""
