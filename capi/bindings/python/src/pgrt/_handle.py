import os
import threading
from ctypes import byref, c_void_p

from ._native import Error, call, library


class Handle:
    """Owns a C handle, which `with handle as pointer` borrows.

    Any thread may close it at any time: it is freed once the last borrower has returned.
    """

    def __init__(self, kind: str) -> None:
        self.closed = False
        self._kind = kind
        self._pointer = c_void_p()
        self._borrowers = 0
        self._process = os.getpid()
        # Reentrant, as a signal handler may close a handle that its thread is borrowing.
        self._lock = threading.RLock()

    def fill(self, function: str, *arguments: object) -> None:
        """Calls the function that makes the C handle."""
        with self:
            call(function, *arguments, byref(self._pointer))

    @property
    def inherited(self) -> bool:
        """Whether this process is a fork of the one that made the handle."""
        return self._process != os.getpid()

    def __bool__(self) -> bool:
        return bool(self._pointer)

    def __enter__(self) -> c_void_p:
        if self.inherited:
            raise Error(f"a {self._kind} does not survive fork", "failed_precondition")
        with self._lock:
            if self.closed:
                raise Error(f"the {self._kind} is closed", "cancelled")
            self._borrowers += 1
        return self._pointer

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._borrowers -= 1
        if self.closed:
            self.close()

    def close(self) -> None:
        # In a fork, the lock may be held by a thread that is not there.
        if self.inherited:
            return
        with self._lock:
            self.closed = True
            if self._borrowers > 0 or not self._pointer:
                return
            pointer, self._pointer = self._pointer, c_void_p()
        getattr(library(), f"pgrt_{self._kind}_free")(pointer)

    def __del__(self) -> None:
        self.close()
