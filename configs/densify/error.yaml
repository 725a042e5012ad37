# Splits the splats that carry the most structural error, along their longest axis.
strategy: error  # how splats are added, also written densify=NAME; each has its own numbers
ends: 0.8  # share of the run until which dead splats are replaced
growth_ends: 0.6  # share of the run at which the count reaches max_splats
growth_passes: 75  # or this many passes over the photos, if that is sooner; under 100 photos count as 100
recycle: 0.035  # share of the splats, the least useful, that each densification replaces
spread: 0.66  # the children's offsets, in the parent's longest standard deviation
long_scale: 0.55  # a child's longest scale over its parent's
other_scale: 0.85  # a child's other scales over its parent's
opacity: 0.8  # a child's opacity over its parent's
