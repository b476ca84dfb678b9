"""The rate sweep: fit known functions over a range of n and measure how fast the error falls.

A *method* is a prior with a sampler. A *cell* is one fit: a function, a method, a sample size and
a seed. ``plan`` says what to run, ``sweep.run_sweep`` runs it, and ``protocol.simulate`` gives a
cell's data to any other estimator.
"""
