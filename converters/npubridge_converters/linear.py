"""Matrix products."""

from npubridge.ir import Builder, Value
from npubridge.lowering import Op, converter


@converter("mul", ignores=("scale_x", "scale_y", "scale_out"))
def mul(op: Op, g: Builder) -> Value:
    x, y = op.input("X"), op.input("Y")
    rows, columns = op.int("x_num_col_dims", 1), op.int("y_num_col_dims", 1)
    product = g.matmul(g.flatten(x, rows), g.flatten(g.flatten(y, columns), 0, columns))
    return g.reshape(product, [*[0] * rows, g.shape_of(y, columns)])
