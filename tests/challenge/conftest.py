from tests.analysis.conftest import green_model, scanner, scorer
from tests.challenge.virtual_time import clock

__all__ = ["clock", "green_model", "scanner", "scorer"]
