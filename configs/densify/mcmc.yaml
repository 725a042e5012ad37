strategy: mcmc
