"""ESIM for natural language inference, in JAX and Flax.

`__init__.pyi` lists the public interface. Its names are imported on first use, so importing the
package loads neither JAX nor TFDS.
"""

import lazy_loader

__version__ = "0.5.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
