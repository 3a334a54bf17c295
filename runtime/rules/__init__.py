"""The rules that a task can declare. Each file here adds its own, so a new rule touches no other."""

import importlib
import pkgutil

for _file in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_file.name}")
