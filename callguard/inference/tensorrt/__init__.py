"""The NVIDIA GPU back end."""
