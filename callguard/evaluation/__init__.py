"""Measures models on labelled videos and images."""
