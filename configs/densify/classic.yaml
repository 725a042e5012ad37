strategy: classic
