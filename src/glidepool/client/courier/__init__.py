"""The process that touches a user's files on the pool's behalf: outputs, logs and late inputs."""
