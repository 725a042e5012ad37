# @package _global_
# Splats go wherever they draw the photos best.
geometry: radiance
loss:
  opacity: 0.002  # weight of the opacity penalty
  scale: 0.002  # weight of the size penalty
  normal: 0  # weight of the agreement between the splats' normals and those of their depths
