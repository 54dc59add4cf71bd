from tests.helpers import run_python


def test_the_encoder_imports_only_what_it_uses(exported):
    code = """
import sys
before = set(sys.modules)
import esim_jax
esim_jax.load_encoder(sys.argv[1]).encode([("a", "b")])
new = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*(name for name in new - sys.stdlib_module_names if not name.startswith(("_", "cython"))))
"""
    needed = {"esim_jax", "numpy", "msgspec", "lazy_loader", "jaxtyping", "wadler_lindig"}
    assert set(run_python(code, exported).split()) <= needed | {"typing_extensions"}
