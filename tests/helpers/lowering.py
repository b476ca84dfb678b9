"""What code that was lowered for an accelerator must keep to."""

import jax

from jaxbnn.engine import compiled
from jaxbnn.engine.layout import ByChains


def assert_products_are_precise(exported):
    """Left alone, accelerators would multiply float32 matrices in TF32 or bfloat16."""
    lines = exported.mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    assert [line for line in products if "f32>" in line and "HIGHEST" not in line] == []


def assert_lowers(program, data, origins=None):
    """The start and every step, of any pilot too, with chains vmapped as on an accelerator."""
    layout = ByChains(ByChains.of(2).mesh, vectorise=True)
    if program.pilot and origins is None:
        origins = assert_lowers(program.pilot.program, data)
    with jax.enable_x64(program.needs_float64):
        keys, prepared = compiled.chain_keys(0, 2, layout), program.prepare(data)
        start = compiled.compile_start(program, layout)
        states, record = start.eval_shape(keys, origins, prepared)
        calls = [(start, keys, origins, prepared)]
        for step, stage in {stage.step: stage for stage in program.stages(100, 10)}.items():
            chunk = compiled.compile_chunk(program, step, layout)
            calls.append((chunk, keys, states, prepared, 1, 1, *compiled.phases(stage)))
        exports = [
            jax.export.export(own, platforms=["cuda", "tpu"])(*given) for own, *given in calls
        ]
    codes = [own.mlir_module() for own in exports]
    assert any("dot_general" in code for code in codes)
    for exported, code in zip(exports, codes, strict=True):
        assert "callback" not in code and "lapack" not in code
        if "dot_general" in code:
            assert_products_are_precise(exported)
    return record.parameters
