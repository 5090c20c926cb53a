"""`heed_interrupt` for kernels, whose long loops would otherwise be deaf to Ctrl-C."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wassermap.runtime.threads import heed_interrupt


def _poll(typing_context: Any) -> Any:
    """Call `heed_interrupt`, and end the kernel with whatever it raises.

    It waits for the GIL, so call it only after some tens of milliseconds of work.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        function = python.unserialize(python.serialize_object(heed_interrupt))
        result = python.call_function_objargs(function, ())
        python.decref(function)
        python.decref(result)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), emit


poll: Any = intrinsic(_poll)
