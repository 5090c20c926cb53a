"""The type, and the means to define functions on it in LLVM's instructions."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_jitable, register_model

LANES = 16
Depth = tuple[int, ...]
Vector = Any  # a `Lanes` value; it exists only inside kernels
INT = ir.IntType(32)


def depth_of(count: int) -> Depth:
    """The argument that tells a kernel how deep its values are."""
    return (0,) * count


def busy_depth() -> Depth:
    """How many running sums keep the arithmetic units busy, and still fit the registers."""
    features = cpu_target.target_context.codegen().magic_tuple()[-1]
    return depth_of(8 if "+avx512f" in features else 4)


@register_jitable
def padded(count: int) -> int:
    """The length of whole vectors that holds `count` values."""
    return (count + LANES - 1) // LANES * LANES


class Lanes(types.Type):
    def __init__(self, depth: int = 1, element: Any = types.float32) -> None:
        self.depth = depth
        self.element = element
        super().__init__(name=f"Lanes({depth}, {element})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(
            ir.DoubleType() if self.element.bitwidth == 64 else ir.FloatType(), LANES
        )


def common(*kinds: Any) -> Lanes:
    """The type that values of these types broadcast to."""
    values = [kind for kind in kinds if isinstance(kind, Lanes)]
    return Lanes(max(v.depth for v in values), max(v.element for v in values))


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(lanes.vector, lanes.depth))


class Call:
    """One call that is being compiled: its arguments, and the builder of instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context = context
        self.builder = builder
        self.args = args
        self.kinds = signature.args
        self.result = signature.return_type

    def vectors(self, at: int, wanted: Lanes | None = None) -> list[Any]:
        """Argument `at`, a value or a number, as the vectors of the type wanted or its own."""
        kind = self.kinds[at]
        builder = self.builder
        wanted = wanted or kind
        if not isinstance(kind, Lanes):
            return [self.splat(self.number(at, wanted.element))] * wanted.depth
        vectors = [builder.extract_value(self.args[at], level) for level in range(kind.depth)]
        if kind.element != wanted.element:
            convert = builder.fpext if kind.element < wanted.element else builder.fptrunc
            vectors = [convert(vector, wanted.vector) for vector in vectors]
        return vectors * (wanted.depth // kind.depth)

    def number(self, at: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.args[at], self.kinds[at], kind)

    def array(self, at: int) -> Any:
        if self.kinds[at].layout != "C":
            raise TypeError("lanes need C-contiguous arrays")
        return self.context.make_array(self.kinds[at])(self.context, self.builder, self.args[at])

    def data(self, at: int) -> Any:
        return self.array(at).data

    def address(self, at: int = 0) -> Any:
        """The pointer that arguments `at` and `at + 1`, an array and an offset, name."""
        return self.builder.gep(self.data(at), [self.number(at + 1, types.intp)])

    def shuffle(self, left: Any, right: Any, picks: Iterable[int]) -> Any:
        picks = list(picks)
        return self.builder.shuffle_vector(left, right, ir.VectorType(INT, len(picks))(picks))

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT(0))
        return self.shuffle(first, first, [0] * LANES)

    def fold(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine all lanes of a vector, half against half."""
        while (half := vector.type.count // 2) > 0:
            low = self.shuffle(vector, vector, range(half))
            vector = combine(low, self.shuffle(vector, vector, range(half, 2 * half)))
        return self.builder.extract_element(vector, INT(0))

    def intrinsic(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), args
        )


def lowering(emit: Callable[[Call], Any]) -> Callable[..., Any]:
    """An emitter returns a list of vectors, a scalar or nothing."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = emit(Call(context, builder, signature, args))
        if value is None:
            return context.get_dummy_value()
        return cgutils.pack_array(builder, value) if isinstance(value, list) else value

    return lower


def primitive(result: Callable[..., Any]) -> Callable[[Callable[[Call], Any]], Any]:
    """Turn an emitter into a function for kernels; `result` maps argument types to its type."""

    def define(emit: Callable[[Call], Any]) -> Any:
        class Typing(AbstractTemplate):
            key = emit

            def generic(self, args: Any, keywords: Any) -> Any:
                return result(*args)(*args)

        infer_global(emit, types.Function(Typing))
        lower_builtin(emit, types.VarArg(types.Any))(lowering(emit))
        return emit

    return define
