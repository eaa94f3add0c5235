"""The devices that run kernels, and Box2D as an alternative physics engine."""
