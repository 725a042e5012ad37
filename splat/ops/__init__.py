"""One typed function per native operation. Each takes a `Workspace`, which names the back end."""
