# 3D Gaussian splatting as Markov chain Monte Carlo (Kheradmand et al. 2024).
strategy: mcmc
ends: 0.83  # share of the run until which dead splats are replaced
growth_ends: 0.6  # share of the run at which the count reaches max_splats
growth_passes: 75  # or this many passes over the photos, if that is sooner; under 100 photos count as 100
# The means' rate is higher here than in the paper.
noise: 100_000  # on the positions, times the means' rate
