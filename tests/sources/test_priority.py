"""Reads give way to urgent work, and urgent work that never ends cannot stop them."""

from concurrent.futures import ThreadPoolExecutor, wait

from inquest.sources import priority


def test_a_read_waits_until_all_urgent_work_has_ended(monkeypatch):
    monkeypatch.setattr(priority, "LONGEST_WAIT", 600)
    order = priority.Priority()
    with ThreadPoolExecutor(1) as pool:
        with order.urgent():
            with order.urgent():
                read = pool.submit(order.give_way)
            assert not wait([read], 0.05).done
        assert wait([read], 60).done


def test_a_read_goes_on_beside_endless_urgent_work():
    order = priority.Priority()
    with ThreadPoolExecutor(1) as pool, order.urgent():
        assert wait([pool.submit(order.give_way)], 60).done
