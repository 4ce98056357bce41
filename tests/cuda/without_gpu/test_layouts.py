"""What Python packs is laid out as the kernels declare it.

Each recorded launch says where its values lie. C++ that takes the kernel's own `Descriptor` apart
compares that with every field, so no struct has to be listed here. A wrong number of fields or
arguments does not compile, and any other difference leaves a comment in the PTX.
"""

import ast
import importlib
import re
from collections import defaultdict

import numpy as np
import pytest

from sklearn_gpulock._core.results import Status
from sklearn_gpulock._core.row_formats import BFLOAT16
from sklearn_gpulock._core.statistics import FeatureSummary

from .compiling import KERNEL_FOLDER, ptx_of
from .record import Field

_CHECKS = r"""
#define EXPECT(holds, label) if (!(holds)) asm volatile("// differs: " label ": " #holds)
namespace layout {
template <typename T> constexpr bool is_pointer = false;
template <typename T> constexpr bool is_pointer<T*> = true;
template <typename T> constexpr bool is_float = false;
template <> constexpr bool is_float<float> = true;
template <> constexpr bool is_float<double> = true;
template <typename T> constexpr bool is_struct = __is_class(T);
template <typename T> constexpr bool is_integer = !is_pointer<T> && !is_float<T> && !is_struct<T>;
template <typename T> __device__ bool has_items_of(T*, int size) {
  return is_struct<T> || sizeof(T) == size;
}
__device__ bool has_items_of(...) { return true; }
__device__ long long offset(const void* field, const void* whole) {
  return static_cast<const char*>(field) - static_cast<const char*>(whole);
}
}
"""


def expect(field, name, label):
    """Yield C++ that compares the variable `name`, a part of `whole`, with a field."""
    size = f"(sizeof({name}) + 7) / 8 * 8" if field.kind == "struct" else f"sizeof({name})"
    yield f'EXPECT(layout::offset(&{name}, whole) == {field.offset}, "{label}");'
    yield f'EXPECT({" || ".join(f"{size} == {each}" for each in field.sizes)}, "{label}");'
    yield f'EXPECT(layout::is_{field.kind}<decltype({name})>, "{label}");'
    if field.item_size:
        yield f'EXPECT(layout::has_items_of({name}, {field.item_size}), "{label}");'
    if field.fields:
        names = [f"{name}_field{place}" for place in range(len(field.fields))]
        yield f"auto& [{', '.join(names)}] = {name};"
        for inner, inner_name in zip(field.fields, names, strict=True):
            yield from expect(inner, inner_name, label)


def expect_descriptor(size, arguments, label):
    yield f'EXPECT(sizeof(*whole) == {size}, "{label}");'
    holder = "whole->arguments"
    for place, field in enumerate(arguments):
        member = "last" if place == len(arguments) - 1 else "first"
        yield f"auto& [argument{place}{f', rest{place}' * (member == 'first')}] = {holder};"
        yield from expect(field, f"argument{place}", label)
        holder = f"rest{place}"


def differences(file, checks):
    """Each check is some C++ types, and lines that must hold for a `whole` of any of them."""
    source, calls = [_CHECKS], []
    for number, (types, lines) in enumerate(checks):
        source += [f"template <typename T> __device__ void check{number}(T* whole) {{", *lines, "}"]
        calls += [f"check{number}(static_cast<{each}*>(memory));" for each in types]
    source += ["__global__ void check(void* memory) {", *calls, "}"]
    return sorted(set(re.findall(r"// differs: (.*)", ptx_of(file, "\n".join(source)))))


def descriptor_differences(launches):
    files = defaultdict(lambda: defaultdict(dict))
    for launch in launches:
        for size, arguments in launch.descriptors:
            lines = tuple(expect_descriptor(size, arguments, launch.function))
            files[launch.file][lines][f"Descriptor<decltype(&{launch.expression})>"] = None
    return [
        difference
        for file, checks in files.items()
        for difference in differences(file, [(types, lines) for lines, types in checks.items()])
    ]


@pytest.mark.slow
def test_every_launch_packs_its_kernels_parameters(launches):
    assert descriptor_differences(launches) == []


@pytest.mark.slow
def test_a_field_of_the_wrong_place_size_or_kind_is_noticed(launches):
    launch = next(each for each in launches if each.function == "update_centers")
    ((size, (totals, n_words, grid, *others)),) = launch.descriptors
    scales, weight_scale, digit_base = grid.fields
    fields = (scales._replace(kind="integer"), weight_scale._replace(sizes=(4,)))
    grid = grid._replace(fields=(*fields, digit_base._replace(offset=digit_base.offset - 4)))
    wrong = (size + 8, (totals._replace(item_size=4), n_words, grid, *others))
    assert len(descriptor_differences([launch._replace(descriptors=[wrong])])) == 5


@pytest.mark.slow
def test_the_jobs_pack_every_struct(launches):
    """If this fails, add a job to `jobs.py` that reaches the line."""

    def places(fields):
        for field in fields:
            yield field.packed_at
            yield from places(field.fields)

    descriptors = {each for launch in launches for each in launch.descriptors}
    in_source = {
        (str(path), node.lineno)
        for path in KERNEL_FOLDER.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Struct"
    }
    assert in_source == {place for _, fields in descriptors for place in places(fields) if place}


@pytest.mark.slow
def test_the_jobs_launch_every_kernel(launches):
    """If this fails, add a job to `jobs.py` that reaches the kernel."""
    in_source = {
        (path.relative_to(KERNEL_FOLDER).as_posix(), name)
        for path in KERNEL_FOLDER.rglob("*.cu")
        for name in re.findall(r"(\w+)\(\s*Block<", path.read_text("utf-8"))
    }
    assert in_source == {(launch.file, launch.function) for launch in launches}


def records_in_python():
    """Yield the structured dtypes of the back end. `A_NAME` stands for the struct `AName`."""
    for path in sorted(KERNEL_FOLDER.rglob("*.py")):
        parts = path.relative_to(KERNEL_FOLDER).with_suffix("").parts
        module = importlib.import_module(".".join(["sklearn_gpulock._cuda", *parts]))
        for name, value in vars(module).items():
            if isinstance(value, np.dtype) and value.names and value is not BFLOAT16:
                yield name.title().replace("_", ""), value


def file_that_declares(struct):
    (path,) = (
        path
        for path in KERNEL_FOLDER.rglob("*.cu*")
        if re.search(rf"^struct (\S+ )?{struct} {{", path.read_text("utf-8"), re.MULTILINE)
    )
    return path.relative_to(KERNEL_FOLDER).as_posix()


def expect_record(struct, dtype):
    """Fields go by name, except for an array, which stands for any that the host leaves alone."""
    yield f'EXPECT(sizeof(*whole) == {dtype.itemsize}, "{struct}");'
    for name, (item, offset) in dtype.fields.items():
        if not item.shape:
            field = Field(offset, "float" if item.kind == "f" else "integer", (item.itemsize,))
            yield from expect(field, f"whole->{name}", struct)


def test_records_that_the_host_reads_or_names_have_their_structs_fields():
    from sklearn_gpulock._cuda.accumulate.table import Division

    # The magnitudes are compared as integers on the GPU, and read as float64.
    summary = np.dtype({"names": FeatureSummary._fields, "formats": ["i8", "i8", "f8", "f8"]})
    records = dict(records_in_python())
    assert "Progress" in records
    records |= {"Summary": summary, "Division": np.dtype([(n, "i4") for n in Division._fields])}
    for struct, dtype in records.items():
        assert not differences(
            file_that_declares(struct), [([struct], expect_record(struct, dtype))]
        )


def test_statuses_have_the_same_numbers():
    lines = [
        f'EXPECT(int(Status::{status.name.title().replace("_", "")}) == {status.value}, "Status");'
        for status in Status
    ]
    assert not differences("runtime/progress.cuh", [(["Status"], lines)])
