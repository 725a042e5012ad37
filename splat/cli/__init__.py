"""The `splat` command. The only code that knows Hydra."""
