import numpy as np
from distributed import Client

import cliffless


def test_matrices_travel_to_workers_of_another_instruction_set_and_back():
    x = np.random.default_rng(0).standard_normal((40, 64), np.float32)
    blocks = cliffless.quantize(x, "q4_0")
    expected = x @ cliffless.dequantize(blocks).T
    with Client(n_workers=1, dashboard_address=None, env={"CLIFFLESS_MAX_ISA": "scalar"}) as client:
        packed_there = client.submit(cliffless.pack, blocks)
        for w in (blocks, client.scatter([cliffless.pack(blocks)])[0], packed_there):
            np.testing.assert_allclose(
                client.submit(cliffless.linear, x, w).result(), expected, atol=1e-4
            )
        assert cliffless.unpack(packed_there.result()).data.tobytes() == blocks.data.tobytes()
