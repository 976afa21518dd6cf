import numpy as np
import pyarrow as pa

from effortlab_analysis.kept import Kept


def test_a_kept_table_is_used_again_only_for_the_same_inputs_and_only_if_it_is_whole(tmp_path):
    made, rng = [], np.random.default_rng(0)

    def total(*inputs):
        def make():
            made.append(inputs)
            return pa.table({"x": [float(len(made))] * 3})

        return Kept(tmp_path).table(inputs, make)["x"].to_pylist()[0]

    x = rng.normal(size=(4, 500))
    unlike = [
        (x, 1),
        (x, 2),
        (x.reshape(500, 4), 1),
        (np.nextafter(x, 9), 1),
        (b"a", b"b"),
        (b"ab",),
    ]
    assert [total(*each) for each in unlike * 2] == [1, 2, 3, 4, 5, 6] * 2
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[: rng.integers(100)])
    assert [total(*each) for each in unlike * 2] == [7, 8, 9, 10, 11, 12] * 2
