# The schema is `RenderOptions` in splat/cli/render.py. A key set below replaces its default.
defaults:
  - render_schema
  - _self_
