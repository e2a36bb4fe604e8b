"""NVIDIA's driver, asked without loading torch."""

import ctypes


def cuda_version() -> str | None:
    """The newest CUDA that the driver runs, such as 12.2; None without a driver."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"
