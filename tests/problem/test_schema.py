import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from recourse.problem.encoding import infer_column
from recourse.problem.schema import Schema

TEXT = st.sampled_from(["none", "NA", "", " a", "é", "1"])
CELLS = {
    "float64": st.floats(allow_infinity=False),
    "float32": st.floats(allow_infinity=False, width=32),
    "int64": st.integers(-(2**63) + 1, 2**63 - 1),
    "uint8": st.integers(0, 255),
    "bool": st.booleans(),
    "Int64": st.none() | st.integers(-9, 9),
    "Float64": st.none() | st.floats(-9, 9),
    "boolean": st.none() | st.booleans(),
    "object": st.none() | TEXT,
    "str": st.none() | TEXT,
    "string": st.none() | TEXT,
    "category": TEXT,
    "datetime64[us]": st.datetimes(),
}


@st.composite
def frames(draw):
    count = draw(st.integers(1, 6))
    cells = {name: draw(st.lists(c, min_size=count, max_size=count)) for name, c in CELLS.items()}
    return pd.DataFrame({dtype: pd.Series(values, dtype=dtype) for dtype, values in cells.items()})


@given(frames())
def test_frame_to_matrix_to_frame_is_exact(frame):
    schema = Schema(
        [infer_column(name, frame[name], named=False) for name in frame], frame.shape[1]
    )
    matrix, faults = schema.encode(frame)
    assert not faults
    back = schema.decode(matrix, frame, np.arange(len(frame)))
    pd.testing.assert_frame_equal(back, frame, check_exact=True)
