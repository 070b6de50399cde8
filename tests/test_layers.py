import ast
import re
from collections import Counter, defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "callguard"
MAX_MODULES_PER_PACKAGE = 24
# A layer may import only the layers after it.
LAYERS = [
    "cli",
    "doctor",
    "relay",
    "watch",
    "batch_scan",
    "reports",
    "display",
    "incidents",
    "api",
    "rtc",
    "training",
    "evaluation",
    "cluster",
    "workers",
    "challenge",
    "analysis",
    "recce",
    "inference",
    "media",
    "faces",
    "atomic_file",
    "errors",
    "token_bucket",
    "openvino_loader",
    "xcb",
]


def find_imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in node.names:
                package, _, rest = (prefix + name.name).partition(".")
                if package == "callguard" and (layer := rest.partition(".")[0]) in LAYERS:
                    yield layer


def test_imports_point_down_the_layer_list():
    upward_imports = set()
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE).with_suffix("")
        if not (layer := module.parts[0]).startswith("__"):
            higher = LAYERS[: LAYERS.index(layer)]
            upward_imports |= {(module.as_posix(), name) for name in find_imported_layers(path) if name in higher}
    assert not upward_imports


def test_the_relay_does_not_import_analysis_internals():
    internals = re.compile(
        r"callguard\.(workers\.(pool|process_transport|stream_assignment|worker)" r"|analysis\.(pipeline|scanner))\b"
    )
    assert not [path for path in (PACKAGE / "relay").rglob("*.py") if internals.search(path.read_text())]


def test_no_class_name_is_defined_twice():
    paths_by_name = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                paths_by_name[node.name.lstrip("_")].append(str(path.relative_to(PACKAGE)))
    assert not {name: paths for name, paths in paths_by_name.items() if len(paths) > 1}


def test_no_package_has_too_many_modules():
    modules = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".js") and path.stem != "__init__"]
    counts = Counter(str(path.parent.relative_to(PACKAGE)) for path in modules)
    assert not {package: count for package, count in counts.items() if count > MAX_MODULES_PER_PACKAGE}
