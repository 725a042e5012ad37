# @package _global_
# Splats lie flat in the true surfaces, for `splat mesh` and for normal maps.
geometry: surface
loss:
  opacity: 0.002
  scale: 0.002
  normal: 0.02
