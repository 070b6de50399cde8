"""Workers on a Ray cluster. Ray only schedules them: models and video go over a direct TLS connection to each.

Only the driver process and the nodes import Ray. The relay's process never does.
"""
