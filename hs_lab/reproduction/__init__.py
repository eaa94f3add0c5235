"""The pipeline of `hs reproduce`, which reproduces the results of Shu et al. (2018, 2019)."""
