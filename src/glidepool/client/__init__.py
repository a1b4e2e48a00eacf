"""The Python API and the courier: everything that runs as the user."""
