"""Every source file compiles through NVRTC, as CuPy would compile it. No GPU is needed."""

from functools import cache
from pathlib import Path
from typing import Any

import pytest

import ssbss
import ssdb
from ssbss.kernels.cuda import matrix_kernels, model_kernels, spectra_kernels
from ssdb.cuda import Program
from ssdb.search.cuda import kernels as search_kernels

USUAL = {
    "search": search_kernels(),
    "spectra": spectra_kernels(2),
    "matrices": matrix_kernels(2),
    "models": model_kernels(2),
}
LARGEST = {
    "spectra": spectra_kernels(32),
    "matrices": matrix_kernels(32),
    "models": model_kernels(256),
}
_OPTIONS = "-std=c++17", "-ftz=true", "--device-as-default-execution-space"


@pytest.fixture(scope="module")
def nvrtc() -> Any:
    module = pytest.importorskip("cuda.bindings.nvrtc", reason="install the extra cuda-compile")
    try:
        module.nvrtcVersion()
    except RuntimeError as error:
        pytest.skip(f"NVRTC does not load: {error}")
    return module


@cache
def assembly(nvrtc: Any, program: Program, architecture: int) -> str:
    """The PTX, once it has become machine code without a warning."""
    options = [each.encode() for each in (*_OPTIONS, f"-arch=sm_{architecture}")]
    _, unit = nvrtc.nvrtcCreateProgram(program.source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(unit, len(options), options)

    def fetched(part: str) -> bytes:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{part}Size")(unit)[1])
        getattr(nvrtc, f"nvrtcGet{part}")(unit, buffer)
        return bytes(buffer).rstrip(b"\0")

    assert (status, fetched("ProgramLog").decode()) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
    assert fetched("CUBIN").startswith(b"\x7fELF")
    return fetched("PTX").decode()


def test_no_source_file_is_left_out() -> None:
    files = [file for each in (ssdb, ssbss) for file in Path(each.__path__[0]).rglob("*.cu")]
    assert len(files) == len(USUAL)


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("name", USUAL)
def test_each_kernel_takes_the_arguments_it_is_given(
    nvrtc: Any, name: str, architecture: int
) -> None:
    entries = assembly(nvrtc, USUAL[name], architecture).split(".entry ")[1:]
    heads = [entry.split(")")[0].split("(") for entry in entries]
    assert {kernel: listed.count(".param") for kernel, listed in heads} == {
        kernel: len(parameters) for kernel, parameters in USUAL[name].parameters.items()
    }


@pytest.mark.parametrize("name", LARGEST)
def test_the_largest_sizes_compile(nvrtc: Any, name: str) -> None:
    assert assembly(nvrtc, LARGEST[name], 90).count(".entry ") == len(LARGEST[name].parameters)


@pytest.mark.parametrize("architecture", [75, 80, 90])
def test_search_uses_tensor_cores_where_they_take_bfloat16(nvrtc: Any, architecture: int) -> None:
    assert ("mma.sync" in assembly(nvrtc, USUAL["search"], architecture)) == (architecture >= 80)
