"""Python imports this file as it starts. It runs the hook, and then any `sitecustomize` that it hides."""

import sys


def _run_the_hidden_sitecustomize():
    # type: () -> None
    """Import the `sitecustomize` that Python would have found without this one, if there is any."""
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    __import__("otdp_sim_hook").join_the_bench()
    _run_the_hidden_sitecustomize()
