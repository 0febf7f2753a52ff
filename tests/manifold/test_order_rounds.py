"""The order of rows takes few rounds, each of which keeps a number for every row."""

from unittest.mock import Mock

import numpy as np

from gpu_unsup._algorithms.embedding import order
from gpu_unsup._core.device import CPU


def test_closed_groups_that_one_chain_points_into_join_it_at_once(monkeypatch):
    monkeypatch.setattr(
        order, "joined_by_first_links", spy := Mock(wraps=order.joined_by_first_links)
    )
    rows = np.arange(300)
    triangles = rows[:, None] // 3 * 3 + (rows[:, None] + [1, 2]) % 3
    chain = np.column_stack([300 + np.arange(1, 101) % 100, rows[::3]])
    found, places = order.local_order(np.vstack([triangles, chain]), CPU)
    assert (found[places] == np.arange(400)).all()
    assert spy.call_count <= 3
