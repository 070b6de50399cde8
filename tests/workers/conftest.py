from tests.analysis.conftest import green_model, scorer
from tests.challenge.virtual_time import clock

__all__ = ["clock", "green_model", "scorer"]
