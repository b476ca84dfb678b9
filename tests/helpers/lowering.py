"""What code that was lowered for an accelerator must keep to."""


def assert_products_are_precise(exported):
    """Left alone, accelerators would multiply float32 matrices in TF32 or bfloat16."""
    lines = exported.mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    assert [line for line in products if "f32>" in line and "HIGHEST" not in line] == []
