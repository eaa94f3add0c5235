"""The compiled simulation step. Kernels allocate no memory and check no bounds.

A block of up to `LANE_COUNT` worlds is stepped together, with one world in each lane, so that loops
over lanes become vector instructions. Import callees by name (`from module import function`): the
CUDA backend finds them among a function's globals.
"""
