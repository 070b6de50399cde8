"""`python -m callguard.cluster start ...` runs `ray start ...` without Ray's telemetry."""

from callguard.cluster.ray_config import disable_telemetry

if __name__ == "__main__":
    disable_telemetry()
    from ray.scripts.scripts import main

    main()  # type: ignore[no-untyped-call]
