# SPDX-License-Identifier: GPL-2.0
"""cpython_tests.py PROTOCOL ADDRESS ADDRESS6: runs the stream tests of CPython's test_socket.

Every stream socket that they make has PROTOCOL, and every loopback address in them becomes this
node's own. Prints, as JSON, the outcome of each test that made such a socket.
"""

import _socket
import importlib.util
import json
import linecache
import os
import socket
import sys
import types
import unittest

# The classes that are not built on a TCP fixture.
OTHER_CLASSES = {
    "CreateServerFunctionalTest",
    "CreateServerTest",
    "InheritanceTest",
    "NetworkConnectionNoServer",
    "NonblockConstantTest",
    "TestExceptions",
}
# CPython runs these only on IPv4, though nothing in them needs that.
ALSO_ON_IPV6 = "SendmsgTCPTest", "RecvmsgTCPTest", "RecvmsgIntoTCPTest"

# The protocols, as the kernel reports them, of the current test's sockets.
protocols = set()


def use_protocol(protocol):
    initialise = socket.socket.__init__

    def replacement(self, family=-1, type=-1, proto=-1, fileno=None):
        initialise(self, family, type, proto, fileno)
        if self.family not in (socket.AF_INET, socket.AF_INET6) or self.type != socket.SOCK_STREAM:
            return
        if fileno is None:
            # Only the descriptor changes, so that the object's attributes are as expected.
            new = _socket.socket(self.family, self.type, protocol)
            new.setblocking(os.get_blocking(self.fileno()))
            os.dup2(new.fileno(), self.fileno(), inheritable=False)
            new.close()
        protocols.add(self.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL))

    socket.socket.__init__ = replacement


def load(name, replacements):
    """Imports a module with some of its string constants replaced."""

    def replace(value):
        if isinstance(value, types.CodeType):
            return value.replace(co_consts=replace(value.co_consts))
        if isinstance(value, tuple):
            return tuple(map(replace, value))
        return replacements.get(value, value) if isinstance(value, str) else value

    spec = importlib.util.find_spec(name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(replace(spec.loader.get_code(name)), vars(module))
    return module


def find_unused_port(family=None, socktype=socket.SOCK_STREAM):
    """CPython's asks only for IPv4, and its tests then bind that port for IPv6 too."""
    with socket.socket(socket.AF_INET6, socktype) as sock:
        sock.bind(("::", 0))
        return sock.getsockname()[1]


def makes_a_socket(method):
    while hasattr(method, "__wrapped__"):
        method = method.__wrapped__
    code = method.__code__
    lines = (linecache.getline(code.co_filename, line or 0) for _, _, line in code.co_lines())
    return any("socket.socket(" in line for line in lines)


def stream_tests(module):
    class OnIPv6(module.Inet6TestBase):
        def newSocket(self):
            return socket.socket(socket.AF_INET6)

    fixtures = module.SocketTCPTest, module.TCPTestBase
    classes = [
        value
        for name, value in vars(module).items()
        if name in OTHER_CLASSES or (isinstance(value, type) and issubclass(value, fixtures))
    ]
    classes += [type(f"{name}6", (OnIPv6, getattr(module, name)), {}) for name in ALSO_ON_IPV6]
    names = unittest.defaultTestLoader.getTestCaseNames
    general = module.GeneralModuleTests
    yield from (general(name) for name in names(general) if makes_a_socket(getattr(general, name)))
    yield from (case(name) for case in classes for name in names(case))


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.outcomes = {}

    def startTest(self, test):
        protocols.clear()
        self.errors, self.failures, self.skipped = [], [], []

    def stopTest(self, test):
        if protocols:
            faults = [text for _, text in self.errors + self.failures + self.skipped]
            name = ".".join(test.id().split(".")[-2:])
            self.outcomes[name] = {"protocols": sorted(protocols), "faults": faults}


def main(protocol, address, address6):
    use_protocol(int(protocol))
    replacements = {"localhost": address, "127.0.0.1": address, "::1": address6}
    socket._LOCALHOST, socket._LOCALHOST_V6 = address, address6
    load("test.support.socket_helper", replacements).find_unused_port = find_unused_port
    result = Result()
    unittest.TestSuite(stream_tests(load("test.test_socket", replacements))).run(result)
    print(json.dumps(result.outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
