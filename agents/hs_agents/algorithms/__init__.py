"""The learning algorithms: A2C and policy distillation."""
