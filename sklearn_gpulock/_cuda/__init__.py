"""The CUDA back end. Every module here but `discovery` imports CuPy."""
