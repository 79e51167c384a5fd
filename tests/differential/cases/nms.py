"""Every kind of non-maximum suppression."""

import numpy as np

from differential.boxes import box_array, region_counts
from differential.harness import case, paddle

OUTPUTS = {"Out": None, "Index": "int32", "NmsRoisNum": "int32"}


def limits(d):
    return {
        "score_threshold": d.choice(0.0, 0.25, 0.25, 0.6, -1.0, 2.0),
        "nms_top_k": d.choice(-1, 100, 100, 4, 4, 1, 0),
        "keep_top_k": d.choice(-1, 100, 100, 7, 7, 2, 0),
    }


def multiclass(d, op_type, boxes, scores, counts=None, **fixed):
    attrs = limits(d) | {
        "nms_threshold": d.choice(0.21, 0.33, 0.47, 0.71, 0.93, 0.0, 1.0),
        "normalized": d.flag(),
        "nms_eta": d.choice(1.0, 1.0, 0.8),
        "background_label": d.choice(-1, -1, 0, 1, 9),
    }
    attrs |= fixed
    if d.version == 3:
        return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *attrs.values())
    names = list(OUTPUTS)[: {"multiclass_nms": 1, "multiclass_nms2": 2, "multiclass_nms3": 3}[op_type]]
    outputs = {name: OUTPUTS[name] or boxes.dtype for name in names}
    return d.op(op_type, {"BBoxes": boxes, "Scores": scores, "RoisNum": counts}, outputs, **attrs)


def shared_boxes(d, *, ties=True):
    batch, classes, count, dtype = d.int(1, 3), d.int(1, 4), d.int(1, 14), d.choice(*["float32"] * 3, "float64")
    boxes = d.input(box_array(d, [batch, count], dtype, odd=d.flag()))
    options = {"special": [0.25, 0.75]} if ties else {"distinct": True, "nonzero": True}
    return boxes, d.input([batch, classes, count], dtype, 0, 1, dynamic=True if classes > 1 else [0, 2], **options)


@case(keep=12)
def multiclass_nms3(d):
    return multiclass(d, "multiclass_nms3", *shared_boxes(d))


@case(version=2, keep=8)
def older_multiclass_nms(d):
    return multiclass(d, d.choice("multiclass_nms", "multiclass_nms2"), *shared_boxes(d))


@case(keep=5)
def multiclass_nms_of_regions(d):
    counts = region_counts(d)
    shape = [int(counts.sum()), d.int(2, 4)]
    boxes, scores = d.input(box_array(d, shape, odd=d.flag())), d.input(shape, "float32", 0, 1, special=[0.25, 0.75])
    return multiclass(d, "multiclass_nms3", boxes, scores, d.operand(counts))


@case(keep=5)
def matrix_nms(d):
    """Paddle's order among equal scores is arbitrary, so there are none."""
    attrs = limits(d)
    d.assume(attrs["nms_top_k"])  # which crashes Paddle
    return paddle.vision.ops.matrix_nms(
        *shared_boxes(d, ties=False),
        post_threshold=d.choice(0.0, 0.101, 0.301),
        use_gaussian=d.flag(),
        gaussian_sigma=d.choice(2.0, 0.5),
        background_label=d.choice(-1, 0, 1),
        normalized=d.flag(),
        return_index=True,
        **attrs,
    )


@case(keep=4)
def nms(d):
    count, threshold = d.int(1, 14), d.choice(0.0, 0.21, 0.47, 1.0)
    boxes = d.input(box_array(d, [count], d.dtype("float64"), odd=d.flag()))
    if d.version == 3:
        return paddle._C_ops.nms(boxes, threshold)
    return d.op("nms", {"Boxes": boxes}, {"KeepBoxesIdxs": "int64"}, iou_threshold=threshold)


@case(keep=1)
def overlaps_at_the_threshold(d):
    """Many boxes of whole pixels, whose overlaps are often exactly a half or a quarter."""
    batch, count = d.int(1, 2), d.choice(0, 60, 60, 60)
    boxes = d.input(box_array(d, [batch, count]).round(), dynamic=[0, 1])
    scores = d.input([batch, 2, count], "float32", 0, 1)
    return multiclass(d, "multiclass_nms3", boxes, scores, nms_threshold=d.choice(0.5, 0.25), score_threshold=0.1)


@case(keep=3)
def quadrilaterals(d):
    """Upright and turned rectangles, and any four points, whose sides may cross."""
    shape, kind = [d.int(1, 2), d.int(1, 14)], d.choice("upright", "turned", "any")
    boxes = box_array(d, shape)
    corners = boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]]
    if kind == "turned":
        turns = np.exp(1j * d.rng.uniform(0, 2 * np.pi, [*shape, 1])).astype("complex64")
        corners = (np.ascontiguousarray(corners - 5).view("complex64") * turns).view("float32")
    elif kind == "any":
        corners = d.rng.uniform(0, 8, corners.shape).astype("float32")
    op_type = d.choice("multiclass_nms", "multiclass_nms3")
    return multiclass(d, op_type, d.input(corners, dynamic=[0, 1]), d.input([shape[0], 2, shape[1]], "float32", 0, 1))


@case(keep=1)
def nms_by_category(d):
    """Paddle's Python builds this of sorting, branches and the op above."""
    count = d.int(2, 10)
    boxes, scores = d.input(box_array(d, [count]), dynamic=[0]), d.input([count], distinct=True)
    if d.flag():
        return paddle.vision.ops.nms(boxes, 0.33, scores)
    return paddle.vision.ops.nms(boxes, 0.33, scores, d.input([count], "int64", 0, 2), [0, 1, 2], d.choice(None, 2))
