"""With this folder on PYTHONPATH, `gated.host` finds itself on a Mac. Everything else still sees Linux."""

import ctypes
import os
import sys
from importlib.machinery import PathFinder

import libsystem  # now, since the programs drop PYTHONPATH


def spec_of_the_session(name, path):
    """Shims start Python with -I, which ignores PYTHONPATH. So their code is made to load this file first."""
    spec = PathFinder.find_spec(name, path)
    execute = spec.loader.exec_module
    folder = os.path.dirname(libsystem.__file__)
    prefix = f"import sys; sys.path.append({folder!r}); exec(open({folder + '/sitecustomize.py'!r}).read(), {{}}); "

    def execute_with_the_prefix(module):
        execute(module)
        python_code = module.python_code
        module.python_code = lambda main: prefix + python_code(main)

    spec.loader.exec_module = execute_with_the_prefix
    return spec


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name == "gated.agents.session":
            return spec_of_the_session(name, path)
        if name != "gated.host":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_as_mac(module):
            real = sys.platform, ctypes.CDLL
            sys.platform, ctypes.CDLL = "darwin", lambda *_, **__: libsystem
            try:
                execute(module)
            finally:
                sys.platform, ctypes.CDLL = real

        spec.loader.exec_module = execute_as_mac
        libsystem.replace_os_functions()
        return spec


sys.meta_path.insert(0, Finder)
