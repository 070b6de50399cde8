from tests.analysis.conftest import green_model
from tests.relay.conftest import callguard, namespace
from tests.web.conftest import get_face_camera, open_page

__all__ = ["callguard", "get_face_camera", "green_model", "namespace", "open_page"]
