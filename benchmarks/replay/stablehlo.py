"""Calls a StableHLO module from JAX. JAX has no public API for this, so all use of its private API is here."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import func
from jax.extend.core import Primitive
from jax.interpreters import mlir

_DTYPES = {
    "i1": jnp.bool,
    "i16": jnp.int16,
    "i32": jnp.int32,
    "i64": jnp.int64,
    "ui8": jnp.uint8,
    "ui32": jnp.uint32,
    "ui64": jnp.uint64,
    "bf16": jnp.bfloat16,
    "f16": jnp.float16,
    "f32": jnp.float32,
    "f64": jnp.float64,
}


def wrap_module(text: str) -> Callable[..., list[jax.Array]]:
    """Returns a function that calls the module's `main` inside `jax.jit`.

    TensorFlow appends the variables that a function captures to the module's parameters and results. The lowered
    functions overwrite those variables before they read them, so they receive zeros and XLA removes them.
    """
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        signature = ir.SymbolTable(module.operation)["main"].type
        input_types = [_convert_type(tensor_type) for tensor_type in signature.inputs]
        output_types = [_convert_type(tensor_type) for tensor_type in signature.results]

    def lower_call(context: mlir.LoweringRuleContext, *arguments: ir.Value) -> list[ir.Value]:
        callee = ir.Module.parse(text)
        result_types = ir.SymbolTable(callee.operation)["main"].type.results
        caller = context.module_context
        name = mlir.merge_mlir_modules(caller.module, "tensorflow_module", callee, dst_symtab=caller.symbol_table)
        return func.CallOp(result_types, ir.FlatSymbolRefAttr.get(name), list(arguments)).results

    primitive = Primitive("tensorflow_module")
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *_: output_types)
    mlir.register_lowering(primitive, lower_call)

    def call_module(*arguments: jax.Array) -> list[jax.Array]:
        captured = [jnp.zeros(input_type.shape, input_type.dtype) for input_type in input_types[len(arguments) :]]
        return primitive.bind(*arguments, *captured)

    return call_module


def _convert_type(tensor_type: ir.Type) -> jax.core.ShapedArray:
    ranked_type = ir.RankedTensorType(tensor_type)
    return jax.core.ShapedArray(tuple(ranked_type.shape), jnp.dtype(_DTYPES[str(ranked_type.element_type)]))
