strategy: error
