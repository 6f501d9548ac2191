"""Optional parts of the installation."""

from importlib.util import find_spec

from edge_heron_models.errors import EdgeHeronError

_CONVERT_MODULES = ("torch", "transformers", "optimum", "peft", "onnx", "gguf", "safetensors")


def missing_for_convert() -> list[str]:
    return [name for name in _CONVERT_MODULES if find_spec(name) is None]


def require_convert(job: str) -> None:
    if missing := missing_for_convert():
        raise EdgeHeronError(
            f"{job} needs the convert extra ({missing[0]} is not installed); "
            'in your clone of edge-heron, run: pip install ".[convert]"'
        )
    require_onnxruntime()


def require_onnxruntime() -> None:
    """It is not installed with edge-heron on a Jetson, where it would overwrite onnxruntime-gpu."""
    if find_spec("onnxruntime") is None:
        raise EdgeHeronError(
            "onnxruntime is not installed; on a Jetson, install onnxruntime-gpu for your JetPack "
            "(see docs/install.md), or for the CPU run: pip install onnxruntime"
        )


def require_serve() -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise EdgeHeronError(
            'serve needs the serve extra; in your clone of edge-heron, run: pip install ".[serve]"'
        )
