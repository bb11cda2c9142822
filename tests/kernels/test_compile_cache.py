"""The decorators that compile kernels, and their disk cache."""

import numba
import pytest

from whyso.kernels.compiling import helper, kernel


def create_kernel():
    def add_one(value):
        return value + 1

    return kernel(add_one)


def flip_middle_bytes(content):
    start = len(content) // 3
    return content[:start] + bytes(b ^ 0x55 for b in content[start:][:16]) + content[start + 16 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("corrupt", [lambda _: b"", lambda data: data[:-40], flip_middle_bytes])
def test_a_corrupt_entry_is_rebuilt(tmp_path, monkeypatch, pattern, corrupt):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert create_kernel()(1) == 2
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    for hit_count in 0, 1:
        add_one = create_kernel()
        assert add_one(1) == 2
        assert sum(add_one.stats.cache_hits.values()) == hit_count


def test_an_entry_that_holds_another_signature_is_rebuilt(tmp_path, monkeypatch):
    """Concurrent processes can write different signatures to one data file."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    add_one = create_kernel()
    assert (add_one(0.5), create_kernel()(1)) == (1.5, 2)
    float_path, integer_path = sorted(tmp_path.rglob("*.nbc"))
    float_path.write_bytes(integer_path.read_bytes())
    assert create_kernel()(0.5) == 1.5


@helper
def multiply(value, factor):
    return value * factor


@helper
def get_item(items, index):
    return items[index]


def test_a_helper_is_specialised_on_a_constant_only_if_its_types_require_it():
    def combine(items):
        return multiply(get_item(items, 0), 2) + multiply(items[0], 3) + get_item(items, 1)

    assert numba.njit(combine)((10, 0.5)) == 50.5
    assert (len(multiply.signatures), len(get_item.signatures)) == (1, 2)
