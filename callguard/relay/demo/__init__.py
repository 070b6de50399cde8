"""The demo: a scripted guest that joins through the real relay and is analysed by the real model."""
